#include "tapegrad/data/image_dataset.h"

#include <gtest/gtest.h>
#include <unistd.h>

#include <cmath>
#include <filesystem>
#include <fstream>

#include "io/arrays/hdf5.h"
#include "io/arrays/raw_array.h"
#include "io/file.h"
#include "support/errors.h"
#include "support/scratch.h"
#include "support/values.h"
#include "support/warnings.h"
#include "tapegrad/autograd/files.h"
#include "tapegrad/autograd/media.h"
#include "tapegrad/autograd/ops.h"
#include "tapegrad/data/data_files.h"
#include "tapegrad/data/loader.h"

namespace tapegrad::train {
namespace {

using namespace std::string_literals;
using Names = std::vector<std::string>;

Batch everything(const ImageDataset& images) {
  return Loader(images, {.batch_size = images.size(), .shuffle = false}).batch(0);
}

Names names_of(const DataFiles& files) {
  Names names;
  for (int64_t i = 0; i < files.size(); ++i) names.push_back(files[i].name);
  return names;
}

class ImageData : public testing::Test {
 protected:
  void picture(const std::string& name, const Tensor& image = rand({3, 4, 6})) const {
    save_image(scratch / ("data/" + name), image);
  }
  void link(const char* target, const std::string& name) const {
    ASSERT_EQ(symlink(target, (scratch / ("data/" + name)).c_str()), 0);
  }
  ImageDataset from_npy(const Tensor& array, const ImageDatasetOptions& options = {}) const {
    save(scratch / "images.npy", array);
    return ImageDataset(scratch / "images.npy", options);
  }

  test::Scratch scratch;
  test::Warnings warnings;
  std::string data = scratch / "data";
};

TEST_F(ImageData, FindsFilesInFoldersAsPeopleHaveThem) {
  for (const char* name :
       {"b/Z.PNG", "b/crème brûlée.png", "b/a.txt", "b/._a.png", ".DS_Store", "Thumbs.db",
        ".cache/a.png", "__MACOSX/a.png", "run/metrics.jsonl", "run/samples/1.png", "B.JPeG",
        "../neighbour/a.png", "../elsewhere/a.webp"}) {
    scratch.write("data/"s + name, "x");
  }
  link("..", "b/loop");
  link("..", "up");
  link("self", "self");
  link("b", "alias");
  link("../elsewhere", "linked");
  EXPECT_EQ(names_of(DataFiles(data, Media::images)),
            (Names{"B.JPeG", "b/Z.PNG", "b/crème brûlée.png", "linked/a.webp"}));
  EXPECT_ERROR(DataFiles(data, Media::audio), "no clips");
  EXPECT_ERROR(ImageDataset(scratch / "missing"), "missing", "no such");
}

TEST_F(ImageData, UnreadableFilesAreSkippedNamedAndCounted) {
  scratch.write("data/empty/0.png", "");
  EXPECT_ERROR(ImageDataset(data + "/"), "no usable images");
  picture("good/1.png");
  scratch.write("data/good/cut\x1b.png", io::read_file(data + "/good/1.png").substr(0, 80));
  link("nowhere", "good/dangling.jpg");
  const ImageDataset images(data, {.labels = {.enabled = true}});
  EXPECT_EQ(images.size(), 1);
  EXPECT_EQ(images.skipped(), 3);
  EXPECT_EQ(images.classes(), Names{"good"});
  for (const char* words : {"0.png", "cut\\x1b.png", "dangling.jpg", "skipped 3 of 4"}) {
    EXPECT_GT(warnings.count(words), 0);
  }
}

TEST_F(ImageData, AFileThatGoesBadLaterGivesWayToOneOfItsClass) {
  for (const char* name : {"a/1.png", "a/2.png", "b/3.png"}) picture(name);
  const ImageDataset images(data, {.labels = {.enabled = true}});
  scratch.write("data/a/2.png", "gone");
  const Tensor items = everything(images).images;
  EXPECT_VALUES(items.select(0, 1), items.select(0, 0));
  everything(images);
  EXPECT_EQ(images.skipped(), 1);
}

TEST_F(ImageData, LabelsComeFromFoldersOrNames) {
  for (const char* name : {"all/orc/deep/10_a.png", "all/elf/9_b.png", "all/elf/c.png"})
    picture(name);
  const auto labelled = [&](const std::string& pattern, const Names& classes = {}) {
    return ImageDataset(data,
                        {.labels = {.enabled = true, .pattern = pattern, .classes = classes}});
  };
  EXPECT_EQ(labelled("").classes(), (Names{"elf", "orc"}));
  EXPECT_EQ(labelled(R"(^(\d+)_)").classes(), (Names{"9", "10"}));
  EXPECT_GT(warnings.count("c.png"), 0);
  EXPECT_EQ(everything(labelled("", {"orc", "imp", "elf"})).labels.to_vector<int64_t>(),
            (std::vector<int64_t>{2, 2, 0}));
  EXPECT_ERROR(labelled("", {"orc"}), "\"elf\"");
  EXPECT_ERROR(labelled("("), "`label_pattern`", "regular expression");
  EXPECT_ERROR(labelled("a"), "no group");
  EXPECT_ERROR(labelled("(zz)"), "matches no file");
  EXPECT_ERROR(ImageDataset(data + "/all/elf", {.labels = {.enabled = true}}), "no labels");
}

TEST_F(ImageData, SpritesArePaddedAndMirroredButNeverResampled) {
  picture("a.png", (0.9 * rand({4, 5, 3})) + 0.1);
  const Tensor sprite = load_image(data + "/a.png", {.channels = 4, .low = -1});
  ImageDataset images(data, {.flip = true});
  images.pad_to_multiple(4);
  const Tensor items = Loader(images, {.batch_size = 40}).batch(0).images;
  ASSERT_EQ(items.shape(), (Shape{40, 4, 8, 4}));
  EXPECT_VALUES(items.select(2, 7), items.select(2, 4));
  int mirrored = 0;
  for (int i = 0; i < 40; ++i) {
    const Tensor item = items.select(0, i).narrow(1, 0, 5).narrow(2, 0, 3);
    if (test::same_values(item, sprite, 1e-6)) continue;
    ++mirrored;
    for (int x = 0; x < 3; ++x) EXPECT_VALUES(item.select(2, x), sprite.select(2, 2 - x), 1e-6);
  }
  EXPECT_NEAR(mirrored, 20, 10);
}

TEST_F(ImageData, MixedImagesGetOneShapeWhetherKeptOrStreamed) {
  picture("wide.png", rand({1, 90, 160}));
  picture("tall.png", ones({4, 160, 90}));
  const ImageDataset kept(data);
  EXPECT_EQ(kept.item_shape(), (Shape{3, 64, 64}));
  const ImageDataset streamed(data, {.cache_bytes = 0});
  EXPECT_VALUES(everything(kept).images, everything(streamed).images);
  EXPECT_VALUES(everything(kept).images, everything(streamed).images);
  EXPECT_EQ(kept.describe()[1],
            "resizing 2 sizes (160x90 ... 90x160) to 64x64, cropped to the centre: 2 resized, 2 "
            "cropped (`width and height`)");
  EXPECT_ERROR(ImageDataset(data, {.height = 8}), "0x8");
}

TEST_F(ImageData, SixteenBitsReachTheBatchAndLeaveEightBitsAsTheyAre) {
  picture("a.png", rand({1, 9, 9}));
  const ImageDatasetOptions small = {.height = 4, .width = 4};
  const Tensor alone = everything(ImageDataset(data, small)).images[0];
  // The tags of a TIFF's width, height, bits, black at zero, and the place and size of its strip.
  std::string tiff = "II*\0\x0a\0\0\0"s + io::to_bytes(100, 2) + io::to_bytes(6, 2);
  for (const auto& [tag, value] :
       {std::pair{256, 1}, {257, 1}, {258, 16}, {262, 1}, {273, 8}, {279, 2}}) {
    tiff += io::to_bytes(tag, 2) + io::to_bytes(3, 2) + io::to_bytes(1, 4) + io::to_bytes(value, 4);
  }
  scratch.write("data/b.tif", tiff + io::to_bytes(0, 4));
  const ImageDataset kept(data, small);
  for (const ImageDataset& images :
       {kept, kept, ImageDataset(data, {.height = 4, .width = 4, .cache_bytes = 0})}) {
    const Tensor items = everything(images).images;
    EXPECT_TRUE(equal(items[0], alone));
    EXPECT_VALUES(items[1], full({1, 4, 4}, (200.0 / 65535) - 1), 1e-6);
  }
}

TEST_F(ImageData, TheFingerprintFollowsTheDataAndNotItsPlace) {
  picture("a.png");
  const std::string bytes = io::read_file(data + "/a.png");
  const std::string before = DataFiles(data, Media::images).fingerprint();
  scratch.write("copy/a.png", bytes);
  EXPECT_EQ(DataFiles(scratch / "copy", Media::images).fingerprint(), before);
  scratch.write("copy/a.png", std::string(bytes.rbegin(), bytes.rend()));
  EXPECT_NE(DataFiles(scratch / "copy", Media::images).fingerprint(), before);
}

TEST_F(ImageData, ArraysComeInAnyOrderTypeAndRange) {
  const Tensor bytes = (256 * rand({2, 3, 5, 6})).to(uint8);
  const Tensor unit = bytes.to(float32) / 255;
  const Tensor wanted = (2 * unit) - 1;
  for (const Tensor& array :
       {bytes, bytes.permute({0, 2, 3, 1}), bytes.to(int64), unit, wanted.to(float64)}) {
    for (const char* name : {"a.npy", "a.h5", "a.safetensors"}) {
      save(scratch / name, array);
      EXPECT_VALUES(everything(ImageDataset(scratch / name)).images, wanted, 1e-6);
      EXPECT_VALUES(everything(ImageDataset(scratch / name, {.cache_bytes = 0})).images, wanted,
                    1e-6);
    }
  }
}

TEST_F(ImageData, AnAmbiguityNamesTheOptionThatSettlesIt) {
  EXPECT_ERROR(from_npy(rand({2, 3, 8, 4})), "ambiguous", "`layout`");
  EXPECT_EQ(from_npy(rand({2, 3, 8, 4}), {.array = {.layout = AxisOrder::nhwc}}).channels(), 4);
  EXPECT_ERROR(from_npy(full({2, 8, 8}, 12)), "ambiguous", "`range`");
  EXPECT_VALUES(everything(from_npy(full({2, 8, 8}, 12), {.array = {.range = {{0, 16}}}})).images,
                full({2, 1, 8, 8}, 0.5));
  EXPECT_ERROR(from_npy(full({2, 8, 8}, NAN)), "NaN");
  EXPECT_ERROR(from_npy(rand({2, 64})), "(2, 64)");
  save(scratch / "two.h5", {{"a", rand({2, 8, 8})}, {"b", rand({3, 8, 8})}});
  EXPECT_ERROR(ImageDataset(scratch / "two.h5"), "`key`", "\"a\"", "\"b\"");
  EXPECT_EQ(ImageDataset(scratch / "two.h5", {.array = {.key = "b"}}).size(), 3);
}

TEST_F(ImageData, ArraysBringTheirLabels) {
  const ImageDatasetOptions labelled = {.labels = {.enabled = true}};
  EXPECT_ERROR(from_npy(rand({2, 8, 8}), labelled), "no labels", "`labels`");
  save(scratch / "labels.npy", tensor({10, 9}));
  EXPECT_EQ(from_npy(rand({2, 8, 8}), labelled).classes(), (Names{"9", "10"}));
  EXPECT_ERROR(from_npy(rand({3, 8, 8}), labelled), "2 labels");

  io::Hdf5Writer file(scratch / "a.h5");
  file.write_all("/", {{"images", rand({2, 8, 8}).array()}, {"labels", tensor({2, 0}).array()}});
  file.write_strings("classes", {"orc", "imp", "elf"});
  file.commit();
  const ImageDataset images(scratch / "a.h5", labelled);
  EXPECT_EQ(images.classes().at(images.label(0)), "elf");
}

TEST_F(ImageData, SplitsAmongArraysEachBringTheirOwnLabels) {
  for (int i = 0; const Names& keys :
                  {Names{"x_train", "y_train", "x_test", "y_test"},
                   Names{"X_train", "Y_train", "X_val", "Y_val"},
                   Names{"train/images", "train/labels", "validation/images", "validation/labels"},
                   Names{"train_set_x", "train_set_y", "test_set_x", "test_set_y"},
                   Names{"trainX", "trainY", "testX", "testY"},
                   Names{"images", "labels", "test_images", "test_labels"}}) {
    SCOPED_TRACE(keys[0]);
    const std::string path = scratch / (std::to_string(++i) + ".h5");
    save(path, {{keys[0], ones({1, 8, 8})},
                {keys[1], tensor({1})},
                {keys[2], zeros({1, 8, 8})},
                {keys[3], tensor({2})}});
    EXPECT_TRUE(has_held_out_images(path));
    for (const bool held_out : {false, true}) {
      const ImageDataset images(path, {.labels = {.enabled = true}, .held_out = held_out});
      EXPECT_VALUES(everything(images).images, full({1, 1, 8, 8}, held_out ? -1 : 1));
      EXPECT_EQ(images.classes(), Names{held_out ? "2" : "1"});
    }
  }
  EXPECT_EQ(warnings.count(), 0);
}

TEST_F(ImageData, ASplitIsNeverTakenForAnother) {
  const auto stack = [](int64_t count) { return rand({count, 8, 8}); };
  const std::string path = scratch / "a.h5";
  save(path, {{"train/a", stack(1)},
              {"train/b", stack(2)},
              {"val/b", stack(3)},
              {"test/b", stack(4)},
              {"empty", stack(0)},
              {"labels", tensor({0, 1, 2})}});
  EXPECT_ERROR(ImageDataset(path, {}), "ambiguous", "`key`");
  EXPECT_EQ(ImageDataset(path, {.array = {.key = "b"}}).size(), 2);
  EXPECT_EQ(ImageDataset(path, {.held_out = true, .array = {.key = "b"}}).size(), 3);
  EXPECT_ERROR(ImageDataset(path, {.labels = {.enabled = true}, .held_out = true}), "no labels");
  EXPECT_EQ(ImageDataset(path, {.held_out = true, .array = {.key = "train/b"}}).size(), 2);
  EXPECT_EQ(warnings.count("not held out"), 1);

  save(scratch / "test.h5", {{"x_test", stack(2)}});
  EXPECT_ERROR(ImageDataset(scratch / "test.h5"), "only ever validates", "`key`");
  EXPECT_EQ(ImageDataset(scratch / "test.h5", {.array = {.key = "x_test"}}).size(), 2);
}

TEST_F(ImageData, T10kOnlyEverValidates) {
  const std::string header = "\0\0\x08\3\0\0\0\1\0\0\0\5\0\0\0\5"s;
  scratch.write("data/t10k-images-idx3-ubyte", header + std::string(25, '\0'));
  EXPECT_ERROR(ImageDataset(data + "/"), "only ever validate");
  scratch.write("data/train-images-idx3-ubyte", header + std::string(25, '\xff'));
  scratch.write("data/train-labels-idx1-ubyte", "\0\0\x08\1\0\0\0\1\7"s);
  EXPECT_VALUES(everything(ImageDataset(data)).images, ones({1, 1, 5, 5}));
  EXPECT_VALUES(everything(ImageDataset(data, {.held_out = true})).images, -ones({1, 1, 5, 5}));
  EXPECT_EQ(ImageDataset(data, {.labels = {.enabled = true}}).classes(), Names{"7"});
}

TEST_F(ImageData, AFolderWithSplitsGivesOnePartAtATime) {
  for (const char* name : {"train/a.png", "train/b.png", "val/c.png"}) picture(name);
  EXPECT_TRUE(has_held_out_images(scratch / "data"));
  EXPECT_FALSE(has_held_out_images(scratch / "data/train"));
  EXPECT_EQ(ImageDataset(scratch / "data").size(), 2);
  const ImageDataset held_out(scratch / "data", {.held_out = true});
  ASSERT_EQ(held_out.size(), 1);
  EXPECT_EQ(held_out.origin(0), scratch / "data/val/c.png");
}

TEST_F(ImageData, APictureHasOneHashInAFileAndInAnArrayAndABlankOneHasNone) {
  const Tensor pixels = randint(0, 256, {2, 3, 5, 6}).to(float32) / 255;
  picture("a.png", pixels[1]);
  picture("blank.png", ones({3, 5, 6}) * rand({3, 1, 1}));
  const ImageDataset files(scratch / "data", {.flip = true});
  const ImageDataset rows = from_npy(pixels);
  ASSERT_TRUE(files.content_hash(0));
  EXPECT_EQ(files.content_hash(0), rows.content_hash(1));
  EXPECT_NE(files.content_hash(0), rows.content_hash(0));
  EXPECT_FALSE(files.content_hash(1));
}

TEST_F(ImageData, AnEditOfAnArrayThatIsTooLargeToSummariseChangesTheFingerprint) {
  const std::string path =
      scratch.write("train-images-idx3-ubyte", "\0\0\x08\x03\0\x20\0\0\0\0\0\x20\0\0\0\x20"s);
  constexpr int64_t end = 16 + (int64_t{1} << 31);
  std::filesystem::resize_file(path, end);
  const auto fingerprint = [&] { return ImageDataset(path, {.cache_bytes = 0}).fingerprint(); };
  const std::string before = fingerprint();
  std::fstream(path).seekp(end - 1).put('x');
  EXPECT_NE(fingerprint(), before);
}

}  // namespace
}  // namespace tapegrad::train
