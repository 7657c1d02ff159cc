#include "tapegrad/train/outputs.h"

#include <gtest/gtest.h>

#include <filesystem>

#include "support/errors.h"
#include "support/scratch.h"
#include "tapegrad/core/error.h"

namespace tapegrad::train {
namespace {

class WritingRule : public testing::Test {
 protected:
  test::Scratch scratch;
  std::string input = scratch.write("data/a.wav", "x");
};

TEST_F(WritingRule, AnInputIsSafeUnderEveryName) {
  std::filesystem::create_symlink(input, scratch / "soft.wav");
  std::filesystem::create_hard_link(input, scratch / "hard.wav");
  for (const char* name : {"data/a.wav", "soft.wav", "hard.wav", "new/../soft.wav"}) {
    EXPECT_ERROR(Outputs(true).reads(input).claim(scratch.path() + "/" + name), "is the input");
  }
  EXPECT_ERROR(Outputs(true).reads(input).claim(scratch / "data"), "holds the input");
  Outputs().reads(input).claim(scratch / "data/b.wav");
}

TEST_F(WritingRule, NothingIsAddedToAFolderThatIsRead) {
  std::filesystem::create_directory_symlink("data", scratch / "link");
  Outputs outputs = Outputs(true).reads(scratch / "data");
  EXPECT_ERROR(outputs.claim(scratch.path() + "/link/new/b.wav"), "lies in the input");
  EXPECT_ERROR(outputs.numbered(scratch / "data", {""}, ".wav", {}), "is the input");
  outputs.claim(scratch / "data-2/b.wav");
}

TEST_F(WritingRule, AModelsFolderTakesOtherFiles) {
  scratch.write("run/checkpoint.h5", "x");
  scratch.write("run/samples/000001.png", "x");
  Outputs outputs = Outputs(true).reads_model(scratch / "run");
  EXPECT_ERROR(outputs.claim(scratch / "run/checkpoint.h5"), "is the input");
  EXPECT_ERROR(outputs.claim_folder(scratch / "run/samples"), "is the input");
  outputs.claim(scratch / "run/grid.png");
}

TEST_F(WritingRule, WhatExistsIsReplacedOnlyOnRequest) {
  EXPECT_ERROR(Outputs().claim(input), "a.wav exists", "`overwrite`");
  Outputs(true).claim(input);
}

TEST_F(WritingRule, AMessageSpellsOptionsAsTheProgramAsksAndLeavesFileNamesAlone) {
  const std::string path = scratch.write("`out`.wav", "x");
  EXPECT_ERROR(Outputs().claim(path),
               "/`out`.wav exists already: replace it with `overwrite`, or choose another `out`");
  set_option_spelling(
      [](std::string_view name) -> std::string { return name == "out" ? "-o" : ""; });
  EXPECT_ERROR(Outputs().claim(path),
               "/`out`.wav exists already: replace it with `overwrite`, or choose another -o");
  set_option_spelling(nullptr);
}

TEST_F(WritingRule, TwoInputsNeverShareAnOutput) {
  Outputs outputs(true);
  outputs.claim(scratch / "out/a.wav", "first");
  EXPECT_ERROR(outputs.claim(scratch / "out/./a.wav", "second"), "first and second");
}

TEST_F(WritingRule, NumbersGoOnFromTheLastOne) {
  using Paths = std::vector<std::string>;
  const auto add = [&](const Paths& prefixes) {
    return Outputs(true).numbered(scratch / "out", prefixes, ".png", {"elf_", "orc_"});
  };
  EXPECT_EQ(add({"elf_", "orc_"}), (Paths{scratch / "out/elf_0.png", scratch / "out/orc_1.png"}));
  EXPECT_EQ(add({"elf_"}), Paths{scratch / "out/elf_2.png"});
  scratch.write("out/orc_007.png", "x");
  scratch.write("out/IMG_2024.png", "x");
  EXPECT_EQ(add({"elf_"}), Paths{scratch / "out/elf_008.png"});
}

}  // namespace
}  // namespace tapegrad::train
