#include <gmock/gmock.h>

#include "support/errors.h"
#include "support/scratch.h"
#include "support/sprites.h"
#include "tapegrad/autograd/media.h"
#include "tapegrad/data/image_dataset.h"
#include "tapegrad/nn/diffusion/tags.h"

namespace tapegrad::train {
namespace {

using namespace std::string_view_literals;

class Captions : public testing::Test {
 protected:
  Captions() {
    for (const char* name : {"a.png", "sub/b.1.png", "sub/c.png"})
      save_image(scratch / name, test::sprite(0));
  }

  ImageDataset open() const { return ImageDataset(scratch.path(), {.labels = {.captions = true}}); }

  /// The first is a blue box, the second a café, and the third has no caption.
  void expect_tags() const {
    const ImageDataset images = open();
    std::vector<std::vector<std::string>> tags;
    for (const std::string& caption : images.captions())
      tags.push_back(nn::Vocabulary().with({caption}).tags());
    EXPECT_EQ(tags, (std::vector<std::vector<std::string>>{{"blue", "box"}, {"café"}, {}}));
    EXPECT_THAT(images.describe(), testing::Contains("2 have captions, and 1 train without"));
  }

  test::Scratch scratch;
};

TEST_F(Captions, LieBesideTheirPicturesAsEditorsSaveThem) {
  scratch.write("a.TXT",
                "\xEF\xBB\xBF"
                "Blue,\r\nbox\r\n");
  scratch.write("sub/b.1.png.caption",
                "\xFF\xFE"
                "c\0a\0f\0\xE9\0"sv);
  scratch.write("sub/c.txt", " \n");
  scratch.write("notes.txt", "\xE9 belongs to no picture");
  expect_tags();

  const std::string before = open().fingerprint();
  scratch.write("a.TXT", "red, box");
  EXPECT_NE(open().fingerprint(), before);
  scratch.write("a.TXT", "blue,\ncaf\xE9");
  EXPECT_ERROR(open(), "a.TXT", "UTF-8");
}

TEST_F(Captions, ComeFromACsvTableUnlessAFileLiesBeside) {
  scratch.write(
      "metadata.csv",
      "File Name,Text,By\r\na.png,\"blue, box\",Jos\xE9\r\nsub/b.1.png,tea\r\nc.png,\r\n");
  scratch.write("sub/b.1.txt", "café");
  expect_tags();
}

TEST_F(Captions, ComeFromJsonLinesAsTextsOrLists) {
  scratch.write("metadata.jsonl", R"({"file_name": "a.png", "tags": ["blue", "box"]}
{"file_name": "sub/b.1.png", "caption": "caf\u00e9", "tags": null})");
  expect_tags();
}

TEST_F(Captions, NoneAtAllIsAnError) {
  scratch.write("a.txt", "\n");
  EXPECT_ERROR(open(), "has no captions", "NAME.txt", "metadata.csv");
}

}  // namespace
}  // namespace tapegrad::train
