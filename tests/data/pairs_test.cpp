#include <gtest/gtest.h>

#include "core/check.h"
#include "data/image/small_sets.h"
#include "support/errors.h"
#include "support/scratch.h"
#include "support/sprites.h"
#include "support/values.h"
#include "support/warnings.h"
#include "tapegrad/autograd/files.h"
#include "tapegrad/autograd/media.h"
#include "tapegrad/data/image_dataset.h"
#include "tapegrad/data/loader.h"

namespace tapegrad::train {
namespace {

using test::sprite;

class Pairs : public testing::Test {
 protected:
  void save_pair(const std::string& name, const Tensor& picture) const {
    save_image(scratch / ("to/" + name), picture);
    save_image(scratch / ("from/" + name), picture);
  }

  ImageDataset open(ImageDatasetOptions options = {}) const {
    options.input = scratch / "from";
    return ImageDataset(scratch / "to", options);
  }

  static Batch all_of(const ImageDataset& images) {
    return Loader(images, {.batch_size = images.size(), .shuffle = false}).batch(0);
  }

  test::Scratch scratch;
};

TEST_F(Pairs, MatchByNameAndTheRestAreNamed) {
  save_pair("a/1.png", sprite(1));
  save_image(scratch / "to/a/0.png", sprite(0));
  save_image(scratch / "from/b/1.png", sprite(2));
  save_image(scratch / "to/b/2.png", sprite(3));
  save_image(scratch / "from/b/2.png", sprite(3));
  std::rename((scratch / "from/b/2.png").c_str(), (scratch / "from/b/2.BMP").c_str());
  const test::Warnings warnings;
  const Batch batch = all_of(open({.labels = {.enabled = true}}));
  EXPECT_VALUES(batch["input"], batch.images);
  EXPECT_TRUE(test::has_values(batch.labels, {0, 1}));
  EXPECT_EQ(warnings.count("to/a/0.png"), 1);
  EXPECT_EQ(warnings.count("from/b/1.png"), 1);
}

TEST_F(Pairs, WhatCannotPairIsAnError) {
  save_image(scratch / "to/1.png", sprite(1));
  save_image(scratch / "to/2.png", sprite(1));
  save_image(scratch / "from/one.png", sprite(1));
  EXPECT_ERROR(open(), "share none", "to/1.png", "from/one.png");
  save_image(scratch / "from/1.png", sprite(1, 12, 14));
  EXPECT_ERROR(open(), "to/1.png is 12x12", "from/1.png is 14x12", "one size");
}

TEST_F(Pairs, AreAugmentedAlike) {
  for (int i = 0; i < 4; ++i) save_pair(text("{}.png", i), sprite(i, 10, 13));
  auto images = std::make_shared<ImageDataset>(open({.flip = true}));
  images->pad_to_multiple(4);
  const Batch batch = Loader(Augmented(Selection(images), 0.5, 4), {.batch_size = 64}).batch(0);
  EXPECT_VALUES(batch["input"], batch.images);
  EXPECT_FALSE(equal(batch.images, Loader(images, {.batch_size = 64}).batch(0).images));
}

TEST_F(Pairs, AreCutIntoPiecesAndNeverScaled) {
  const Tensor large = sprite(0, 16, 28);
  save_pair("large.png", large);
  save_pair("small.png", sprite(1, 6, 6));
  const ImageDataset images = open({.height = 8, .width = 12});
  const Batch batch = all_of(images);
  ASSERT_EQ(batch.images.shape(), Shape({7, 4, 8, 12}));
  EXPECT_VALUES(batch["input"], batch.images);
  EXPECT_VALUES(batch.images[5], (2 * large.narrow(1, 8, 8).narrow(2, 16, 12)) - 1, 1e-6);
  EXPECT_EQ(images.origin(5), scratch / "to/large.png at 16,8");
}

TEST_F(Pairs, EachSideHasItsOwnChannelsAndArraysPairInOrder) {
  const Tensor pictures = randint(0, 256, {5, 3, 6, 6}).to(uint8);
  save(scratch / "to.npy", pictures);
  save(scratch / "from.npy", pictures.select(1, 1));
  const Batch batch = all_of(ImageDataset(scratch / "to.npy", {.input = scratch / "from.npy"}));
  EXPECT_VALUES(batch["input"], batch.images.narrow(1, 1, 1));
}

TEST_F(Pairs, UpscalingMakesItsOwnInputsOrEnlargesThoseThatAreGiven) {
  // Stripes of one pixel vanish at half the size.
  const Tensor stripes = tensor({0.0F, 1.0F}).expand({8, 4, 2}).reshape({1, 8, 8});
  for (const char* name : {"to/0.png", "to/1.png"}) save_image(scratch / name, stripes);
  const Batch made = all_of(ImageDataset(scratch / "to", {.upscale = 2}));
  EXPECT_VALUES(made["input"].narrow(3, 3, 2), zeros({2, 1, 8, 2}), 0.05);
  EXPECT_EQ(ImageDataset(scratch / "to", {.upscale = 3}).item_shape(), Shape({1, 6, 6}));

  for (const char* name : {"from/0.png", "from/1.png"}) save_image(scratch / name, ones({1, 4, 4}));
  EXPECT_VALUES(all_of(open({.upscale = 2}))["input"], ones({2, 1, 8, 8}));
  EXPECT_ERROR(open({.upscale = 4}), "`upscale` is 4");
}

class Sheets : public Pairs {
 protected:
  /// Two rows of three cells of 10x8, of which the second and the last are empty.
  Tensor sheet(int64_t margin, int64_t gap) const {
    const Tensor all = zeros({4, 16 + gap + (2 * margin), 30 + (2 * gap) + (2 * margin)});
    for (int i = 0; const int place : {0, 2, 3, 4}) {
      all.narrow(1, margin + (place / 3 * (8 + gap)), 8)
          .narrow(2, margin + (place % 3 * (10 + gap)), 10)
          .copy_(cells[i++]);
    }
    return all;
  }

  const Tensor cells =
      stack({sprite(0, 8, 10), sprite(1, 8, 10), sprite(2, 8, 10), sprite(3, 8, 10)});
  const ImageDatasetOptions cut = {.cell_height = 8, .cell_width = 10};
};

TEST_F(Sheets, GiveTheirFilledCellsWhateverTheGapsAndTheBlankRest) {
  for (const Tensor& picture :
       {sheet(0, 0), sheet(0, 1), sheet(1, 2), sheet(3, 3), pad(sheet(0, 0), {0, 2, 0, 7})}) {
    save_image(scratch / "sheet.png", picture);
    EXPECT_VALUES(all_of(ImageDataset(scratch / "sheet.png", cut)).images, (2 * cells) - 1, 1e-6);
  }
}

TEST_F(Sheets, GapsAreFoundThoughTheCellsAloneWouldDivideTheSheet) {
  const Tensor tiles = round(rand({25, 3, 8, 8}));
  const Tensor spaced = pad(tiles, {0, 2, 0, 2}, PadMode::constant, 0.5);
  const Tensor whole = spaced.view({5, 5, 3, 10, 10}).permute({2, 0, 3, 1, 4}).reshape({3, 50, 50});
  for (const int64_t more : {-2, 0, 14}) {
    save_image(scratch / "sheet.png", pad(whole, {0, more, 0, more}, PadMode::constant, 0.5));
    const ImageDataset images(scratch / "sheet.png", {.cell_height = 8, .cell_width = 8});
    EXPECT_VALUES(all_of(images).images, (2 * tiles) - 1, 1e-6) << more;
  }
}

TEST_F(Sheets, APlainCellIsEmptyOnlyInTheBackgroundsColour) {
  const Tensor plain = ones({3, 8, 30});
  plain[0].slice(1, 0, 10).zero_();
  save_image(scratch / "sheet.png", plain);
  EXPECT_VALUES(all_of(ImageDataset(scratch / "sheet.png", cut)).images[0],
                (2 * plain.slice(2, 0, 10)) - 1);
  EXPECT_EQ(ImageDataset(scratch / "sheet.png", cut).size(), 1);
}

TEST_F(Sheets, PassOnTheirClassCaptionAndInput) {
  save_pair("orcs/walk.png", sheet(0, 0));
  save_pair("elves/one.png", cells[0]);
  scratch.write("to/orcs/walk.txt", "green");
  ImageDatasetOptions options = cut;
  options.labels = {.enabled = true, .captions = true};
  const ImageDataset images = open(options);
  const Batch batch = all_of(images);
  EXPECT_TRUE(test::has_values(batch.labels, {0, 1, 1, 1, 1}));
  EXPECT_EQ(images.captions()[4], "green\n");
  EXPECT_VALUES(batch["input"], batch.images);
}

TEST_F(Sheets, ThatTheCellsDoNotFitOrThatAreEmptyAreAnError) {
  save_image(scratch / "sheet.png", sheet(0, 0));
  EXPECT_ERROR(ImageDataset(scratch / "sheet.png", {.cell_height = 8, .cell_width = 12}),
               "sheet.png is 30x16", "12x8");
  EXPECT_ERROR(ImageDataset(scratch / "sheet.png", {.cell_height = 32, .cell_width = 32}), "30x16");
  save_image(scratch / "sheet.png", ones({3, 16, 20}));
  EXPECT_ERROR(ImageDataset(scratch / "sheet.png", cut), "all 4 cells", "empty");
}

}  // namespace
}  // namespace tapegrad::train
