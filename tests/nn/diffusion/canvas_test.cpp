#include <gtest/gtest.h>

#include "support/errors.h"
#include "support/values.h"
#include "tapegrad/autograd/ops.h"
#include "tapegrad/nn/diffusion/input_picture.h"
#include "tapegrad/nn/diffusion/pipeline.h"
#include "tapegrad/nn/diffusion/pixels.h"
#include "tapegrad/nn/models/unet2d.h"

namespace tapegrad::nn {
namespace {

UNet2d unet_of_8(int64_t channels) {
  manual_seed(0);
  return UNet2d({.sample_size = 8,
                 .in_channels = channels,
                 .block_out_channels = {4, 4},
                 .layers_per_block = 1,
                 .norm_num_groups = 2,
                 .attention_head_dim = 4});
}

/// Predicts half of the picture that it is given, and notes the largest that it has seen.
struct Halver : DenoisingNetwork {
  explicit Halver(int64_t& largest)
      : DenoisingNetwork(
            Json::object({{"in_channels", 2}, {"out_channels", 1}, {"sample_size", 8}})),
        largest(largest) {}
  Tensor predict(const Tensor& noisy, const Tensor& /*timesteps*/,
                 const NamedTensors& conditions) const override {
    EXPECT_EQ(noisy.shape(), conditions["picture"].shape());
    EXPECT_EQ((noisy.size(2) % 4) + (noisy.size(3) % 4), 0);
    largest = std::max({largest, noisy.size(2), noisy.size(3)});
    return conditions["picture"] / 2;
  }
  int64_t size_multiple() const override { return 4; }
  int64_t& largest;
};

TEST(Canvas, WindowsCoverAnySizeWithWeightsThatAddUpToOne) {
  for (const int64_t upscale : {1, 3}) {
    int64_t largest = 0;
    Model parts = model_of(Halver(largest));
    parts.add("input", InputPicture(1, upscale));
    const Pipeline pipeline{
        DiffusionModel(std::move(parts), {.schedule = {.objective = Objective::sample}})};
    for (const Shape& shape : {Shape{1, 1, 1}, Shape{1, 8, 8}, Shape{1, 11, 3}, Shape{3, 13, 22}}) {
      const Tensor picture = rand(shape);
      const Tensor wanted = InputPicture(1, upscale).prepared(picture).unsqueeze(0) / 2;
      EXPECT_EQ(wanted.shape(), Shape({1, 1, upscale * shape[1], upscale * shape[2]}));
      for (const bool tile : {false, true}) {
        EXPECT_VALUES(pipeline.apply(picture, {.steps = 1, .tile = tile}), wanted, 1e-5);
      }
    }
    EXPECT_EQ(largest, 12);
    EXPECT_ERROR(pipeline.sample(), "works from a picture");
  }
}

TEST(Canvas, ATileHasNoEdge) {
  const Pipeline pipeline(unet_of_8(1));
  const Tensor noise = randn({1, 1, 8, 16});
  const auto from = [&](const Tensor& start, bool tile) {
    return pipeline.sample({.steps = 2, .height = 8, .width = 16, .tile = tile, .noise = start});
  };
  const auto moved = [](const Tensor& x) { return roll(x, {4, 4}, {2, 3}); };
  EXPECT_VALUES(from(moved(noise), true), moved(from(noise, true)), 1e-4);
  EXPECT_FALSE(test::same_values(from(moved(noise), false), moved(from(noise, false)), 1e-2));
}

TEST(Canvas, TheTrainedSizeGivesWhatNoSizeDoesAndASmallerOneItsCentre) {
  const Pipeline pipeline(unet_of_8(1));
  EXPECT_VALUES(pipeline.sample({.steps = 2, .height = 4, .width = 8}),
                pipeline.sample({.steps = 2}).narrow(2, 2, 4));
  EXPECT_VALUES(pipeline.sample({.steps = 2, .height = 8, .width = 8}),
                pipeline.sample({.steps = 2}));
  EXPECT_ERROR(pipeline.sample({.height = 8}), "both");
  EXPECT_ERROR(pipeline.apply(zeros({1, 8, 8})), "takes no picture");
}

TEST(Mask, KeepsTheOtherPixelsExactlyThoughSamplesAreCleaned) {
  Model parts = model_of(unet_of_8(4));
  parts.add("pixels", Pixels({.palette = "ff0000ff00000000"}));
  const Pipeline pipeline{DiffusionModel(std::move(parts))};
  const Tensor from = (2 * rand({4, 7, 10})) - 1;
  const Tensor mask = zeros({7, 10});
  mask.narrow(1, 0, 4).fill_(1);
  const Tensor made = pipeline.sample({.count = 2, .steps = 2, .from = from, .mask = mask});
  EXPECT_VALUES(made[1].narrow(2, 4, 6), from.narrow(2, 4, 6));
  EXPECT_VALUES(abs(made.narrow(3, 0, 4)), ones({2, 4, 7, 4}));
  EXPECT_VALUES(pipeline.sample({.steps = 2, .from = from, .mask = mask, .first = 1})[0], made[1]);
  EXPECT_ERROR(pipeline.sample({.from = from, .mask = ones({8, 8})}), "(1, 7, 10)", "(8, 8)");
  EXPECT_ERROR(pipeline.sample({.mask = mask}), "`from`");
}

TEST(Mask, WhatIsDrawnFitsWhatIsKept) {
  // The exact denoiser for pairs of values that are both 1 or both -1.
  const NoiseSchedule schedule({.objective = Objective::sample});
  const Denoiser exact = [&](const Tensor& x, const Tensor& t) {
    const NoiseLevel level = schedule.levels()[static_cast<size_t>(t[0].item())];
    return tanh(sum(x, {1}, true) * (level.signal / level.spread / level.spread)).expand(x.shape());
  };
  const Tensor made = denoise(exact, schedule, randn({400, 2}), {.sampler = Sampler::euler},
                              {.from = ones({1, 2}), .mask = tensor({0.0F, 1.0F}), .strength = 1});
  EXPECT_VALUES(made.select(1, 0), ones({400}));
  EXPECT_GT(mean(made.select(1, 1)).item(), 0.95);
}

}  // namespace
}  // namespace tapegrad::nn
