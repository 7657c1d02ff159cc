#include <gtest/gtest.h>

#include "core/check.h"
#include "data/image/small_sets.h"
#include "support/scratch.h"
#include "support/sprites.h"
#include "tapegrad/autograd/media.h"
#include "tapegrad/data/image_dataset.h"

namespace tapegrad::train {
namespace {

using test::enlarged;
using test::sprite;

class Art : public testing::Test {
 protected:
  void add(const Tensor& picture, const char* folder = "") {
    save_image(scratch / text("{}{:03}.png", folder, count_++), picture);
  }
  ImageDataset open(int64_t side = 0) const {
    return ImageDataset(scratch.path(), {.height = side, .width = side, .pixel_art = std::nullopt});
  }
  static bool holds(const Dataset& images, int64_t index, const Tensor& picture) {
    return allclose(read_items(images, index, 1)[0], (picture * 2) - 1, {.atol = 1e-6});
  }
  static testing::AssertionResult says(const Dataset& images, const std::string& phrase) {
    std::string all;
    for (const std::string& line : images.describe()) all += line + "\n";
    return testing::AssertionResult(all.find(phrase) != std::string::npos) << all;
  }

  test::Scratch scratch;

 private:
  int count_ = 0;
};

TEST_F(Art, OtherSizesArePaddedOrCroppedAndCounted) {
  for (int i = 0; i < 4; ++i) add(sprite(i));
  add(sprite(4, 8, 10));
  add(sprite(5, 20, 20));
  const ImageDataset images = open();
  EXPECT_TRUE(images.is_pixel_art());
  EXPECT_TRUE(holds(images, 4, pad(sprite(4, 8, 10), {1, 1, 2, 2})));
  EXPECT_TRUE(holds(images, 5, pad(sprite(5, 20, 20), {-4, -4, -4, -4})));
  EXPECT_TRUE(says(images, "1 padded, 1 cropped"));
  EXPECT_TRUE(says(ImageDataset(scratch.path()), "2 resized, 1 cropped"));
}

TEST_F(Art, WhatWasEnlargedIsBroughtBackDown) {
  for (int i = 0; i < 6; ++i) add(enlarged(sprite(i), i < 3 ? 4 : i < 5 ? 3 : 1));
  const ImageDataset images = open();
  for (int i = 0; i < 6; ++i) EXPECT_TRUE(holds(images, i, sprite(i))) << i;
  EXPECT_TRUE(says(images, "3 that had been enlarged 4 times"));
  EXPECT_TRUE(holds(open(48), 0, enlarged(sprite(0), 4)));
}

TEST_F(Art, ABlockySpriteAmongFineOnesStaysAsItIs) {
  for (int i = 0; i < 3; ++i) add(sprite(i, 16, 16));
  add(enlarged(sprite(3, 8, 8), 2));
  EXPECT_TRUE(holds(open(), 3, enlarged(sprite(3, 8, 8), 2)));
}

TEST_F(Art, NoiseGradientsAndSmoothedSpritesAreNotPixelArt) {
  const Tensor ramp = (arange(24).to(float32) / 255).expand({3, 24, 24});
  const Tensor smoothed = interp2d(sprite(0).unsqueeze(0), {31, 31}, Interpolation::linear)[0];
  for (const Tensor& picture : {rand({3, 8, 8}), rand({1, 64, 64}), ramp, smoothed}) {
    const test::Scratch folder;
    save_image(folder / "a.png", picture);
    EXPECT_FALSE(ImageDataset(folder.path(), {.pixel_art = std::nullopt}).is_pixel_art())
        << to_string(picture.shape());
  }
}

TEST_F(Art, ASheetIsNoticedAndALargeSpriteIsNot) {
  add(sprite(0, 80, 80));
  EXPECT_FALSE(says(open(), "sheet"));
  std::vector<Tensor> cells(12);
  for (int i = 0; i < 12; ++i) cells[i] = sprite(i, 24, 16);
  add(make_grid(stack(cells), {.columns = 4, .padding = 0}));
  EXPECT_TRUE(says(open(), "001.png looks like a sprite sheet, with 4x3 cells of 16x24"));
}

TEST_F(Art, EditsMirrorsAndRecolouringsAreHeldOutTogether) {
  for (int family = 0; family < 30; ++family) {
    Random random(family);
    const Tensor picture = enlarged(rand({3, 4, 4}, random), 4);
    const Tensor edited = picture.clone();
    edited.narrow(1, 3, 1).narrow(2, 3, 2).fill_(1);
    for (const Tensor& member : {picture, edited, flip(picture, {2}), 1 - picture}) add(member);
  }
  const std::vector<int64_t> held_out = choose_held_out(open(16), 12);
  ASSERT_EQ(held_out.size(), 12);
  for (size_t i = 0; i < held_out.size(); ++i) {
    EXPECT_EQ(held_out[i], (held_out[i / 4 * 4] / 4 * 4) + (i % 4));
  }
}

TEST_F(Art, ASmallClassIsNeverHeldOut) {
  for (int i = 0; i < 32; ++i) add(rand({3, 8, 8}), i < 12 ? "a/" : text("b{}/", i / 2).c_str());
  const std::vector<int64_t> held_out =
      choose_held_out(ImageDataset(scratch.path(), {.labels = {.enabled = true}}), 8);
  EXPECT_EQ(held_out.size(), 4);
  for (const int64_t index : held_out) EXPECT_LT(index, 12);
}

TEST_F(Art, AugmentationIsToldExactlyWhenItChangesThePicture) {
  add(sprite(0, 16, 16));
  const Augmented pictures(Selection(std::make_shared<ImageDataset>(open()), {0}), 0.5, 8);
  const std::vector<float> plain = read_items(open(), 0, 1).to_vector<float>();
  std::map<std::vector<float>, std::vector<float>> by_label;
  int untouched = 0;
  for (int draw = 0; draw < 200; ++draw) {
    Random random(draw);
    Random same = random;
    std::vector<float> item(plain.size());
    pictures.read(0, random, item);
    const std::vector<float> told = pictures.extras(0, same)["augmentation"].to_vector<float>();
    EXPECT_EQ(item == plain, told == std::vector<float>(8));
    EXPECT_EQ(by_label.emplace(told, item).first->second, item);
    untouched += item == plain ? 1 : 0;
  }
  EXPECT_NEAR(untouched, 100, 25);
}

}  // namespace
}  // namespace tapegrad::train
