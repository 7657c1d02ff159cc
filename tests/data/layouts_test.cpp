#include <gtest/gtest.h>

#include "io/file.h"
#include "support/errors.h"
#include "support/scratch.h"
#include "support/warnings.h"
#include "tapegrad/data/data_files.h"

namespace tapegrad::train {
namespace {

class Layouts : public testing::Test {
 protected:
  using Lines = std::vector<std::string>;

  void make(const Lines& names) const {
    for (const std::string& name : names) scratch.write(name, "x");
  }

  /// "NAME CLASS" for each file.
  Lines found(Split split = Split::training, const std::string& column = "") const {
    const DataFiles files(scratch.path(), Media::images, {.enabled = true, .column = column},
                          split);
    Lines lines;
    for (int64_t i = 0; i < files.size(); ++i) {
      lines.push_back(files[i].name + " " + files.classes()[files[i].label]);
    }
    return lines;
  }

  Lines with_table(const std::string& table, const std::string& name = "metadata.csv") const {
    make({"a.png", "more/b.png"});
    scratch.write(name, table);
    return found();
  }

  test::Scratch scratch;
  test::Warnings warnings;
  const Lines cat_and_dog = {"a.png cat", "more/b.png dog"};
};

TEST_F(Layouts, SplitsAreNotClassesAndOnlyOneIsTaken) {
  make({"Train/cat/1.png", "Train/dog/2.png", "seg_test/cat/3.png", "preview.png"});
  EXPECT_EQ(found(), (Lines{"Train/cat/1.png cat", "Train/dog/2.png dog"}));
  EXPECT_EQ(found(Split::held_out), Lines{"seg_test/cat/3.png cat"});
  make({"val2017/dog/4.png"});
  EXPECT_EQ(found(Split::held_out), Lines{"val2017/dog/4.png dog"});
  EXPECT_EQ(DataFiles(scratch.path(), Media::images).describe(),
            Lines{"taking Train/ and leaving out loose files, seg_test/, val2017/"});
  EXPECT_EQ(DataFiles(scratch.path(), Media::images, {}, Split::all).size(), 5);
}

TEST_F(Layouts, SplitsMayLieWithinTheClasses) {
  make({"cat/train/1.png", "cat/test/2.png", "dog/train/3.png"});
  EXPECT_EQ(found(), (Lines{"cat/train/1.png cat", "dog/train/3.png dog"}));
  EXPECT_EQ(found(Split::held_out), Lines{"cat/test/2.png cat"});
}

TEST_F(Layouts, SplitsAloneGiveNoLabels) {
  make({"train/1.png", "test/2.png"});
  EXPECT_ERROR(found(), "taking train/", "has no labels");
}

TEST_F(Layouts, ACapitalStartsAWordOfASplitsName) {
  make({"TrainImages/cat/1.png", "testA/cat/2.png"});
  EXPECT_EQ(found(), Lines{"TrainImages/cat/1.png cat"});
}

TEST_F(Layouts, ATrainAmongVehiclesIsAClass) {
  make({"car/1.png", "train/2.png"});
  EXPECT_EQ(found(), (Lines{"car/1.png car", "train/2.png train"}));
}

TEST_F(Layouts, ACsvGivesTheSameLabelsHoweverItWasSaved) {
  for (const char* table : {
           "file_name,label\na.png,cat\nmore/b.png,dog\n",
           "\xEF\xBB\xBF"
           "File Name;Label;;\r\na.png;cat;;\r\n;;;\r\nmore\\b.png;dog;;\r\n",
           "sep=\t\rlabel\tfile_name\rcat\t./a.png\rdog\tb.png",
           "My pets,\n\nfile_name, text, class\n a.png , \"a \"\"cat\"\",\nasleep\", cat\n"
           "\"C:\\pets\\b.png\",,\"dog\"\ngone.png,,bird\n",
           "id,category\na,cat\nmore/b,dog\n",
       }) {
    EXPECT_EQ(with_table(table), cat_and_dog) << table;
  }
  EXPECT_EQ(warnings.count(), 0);
}

TEST_F(Layouts, AnAccentMatchesHoweverItIsEncoded) {
  make({"e\u0301.png", "b.png"});
  scratch.write("metadata.csv",
                "file,label\n\u00e9.png,caf\u00e9 noir\nb.png,cafe\u0301\u00a0noir");
  EXPECT_EQ(found(), (Lines{"b.png caf\u00e9 noir", "e\u0301.png caf\u00e9 noir"}));
  EXPECT_EQ(warnings.count(), 0);
}

TEST_F(Layouts, ClassesThatDifferOnlyInCaseAreNamed) {
  EXPECT_EQ(with_table("file,label\na.png,cat\nb.png,Cat"), (Lines{"a.png cat", "more/b.png Cat"}));
  EXPECT_EQ(warnings.count(R"(line 3: the class "Cat" is another than "cat")"), 1);
}

TEST_F(Layouts, JsonLinesGiveLabelsThatMayBeNumbers) {
  EXPECT_EQ(with_table("{\"file_name\": \"a.png\", \"label\": 1.0}\r\n\r\n"
                       "{\"age\": NaN, \"label\": 1, \"file_name\": \"more/b.png\"}",
                       "metadata.jsonl"),
            (Lines{"a.png 1", "more/b.png 1"}));
}

TEST_F(Layouts, EachSplitMayHaveItsOwnTable) {
  make({"train/a.png", "test/a.png"});
  scratch.write("train/metadata.csv", "file_name,label\na.png,cat");
  scratch.write("test/metadata.csv", "file_name,label\na.png,dog");
  EXPECT_EQ(found(), Lines{"train/a.png cat"});
  EXPECT_EQ(found(Split::held_out), Lines{"test/a.png dog"});
}

TEST_F(Layouts, ATableOfCaptionsLeavesTheClassesToTheFoldersOrToANamedColumn) {
  make({"cat/a.png", "dog/b.png"});
  scratch.write("metadata.csv", "file_name,mood\ncat/a.png,calm\ndog/b.png,\n");
  EXPECT_EQ(found(), (Lines{"cat/a.png cat", "dog/b.png dog"}));
  EXPECT_EQ(found(Split::training, "mood"), Lines{"cat/a.png calm"});
  EXPECT_EQ(warnings.count("b.png: the metadata gives it no class"), 1);
  EXPECT_ERROR(found(Split::training, "age"), "\"age\"", "mood");
}

TEST_F(Layouts, AnAmbiguousTableIsAnErrorThatNamesTheLine) {
  using namespace std::string_literals;
  EXPECT_ERROR(with_table("file,label\na.png,cat\na.png,dog"), "line 3", "line 2", "\"cat\"");
  EXPECT_ERROR(with_table("file,label\na.png,cat, big"), "line 2", "3 cells");
  EXPECT_ERROR(with_table("file,label\na.png,\"cat"), "line 2", "never closed");
  EXPECT_ERROR(with_table("file,label\na.png,caf\xE9"), "line 2", "UTF-8");
  EXPECT_ERROR(with_table("f\0i\0"s), "metadata.csv", "UTF-8");
  EXPECT_ERROR(with_table("a.png,cat"), "metadata.csv", "file_name");
  EXPECT_ERROR(with_table("file,label\nc.png,cat"), "no class to any", "a.png");
  make({"other/b.png"});
  EXPECT_ERROR(with_table("file,label\nb.png,dog"), "line 2", "more than one file");
}

TEST_F(Layouts, TheFingerprintCoversEveryByte) {
  const std::string bytes(100'000, 'x');
  const auto with_a_change_at = [&](size_t at) {
    scratch.write("a.png", std::string(bytes).replace(at, 1, "y"));
    return DataFiles(scratch.path(), Media::images).fingerprint();
  };
  EXPECT_NE(with_a_change_at(0), with_a_change_at(bytes.size() - 1));
  EXPECT_EQ(with_a_change_at(0), with_a_change_at(0));
}

}  // namespace
}  // namespace tapegrad::train
