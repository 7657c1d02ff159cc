#include "tapegrad/nn/diffusion/pixels.h"

#include "support/errors.h"
#include "support/sprites.h"
#include "tapegrad/nn/diffusion/pipeline.h"
#include "tapegrad/nn/models/folded_unet.h"

namespace tapegrad::nn {
namespace {

Tensor signed_sprites(int count) {
  std::vector<Tensor> all(count);
  for (int i = 0; i < count; ++i) all[i] = (test::sprite(i) * 2) - 1;
  return stack(all);
}

double haze_of(const Tensor& pictures) {
  return mean((abs(pictures.select(1, 3)) < 1).to(float32)).item();
}

TEST(Pixels, ColourCountsAsMuchAsItsAlphaAndComesBack) {
  const Pixels space;
  const Tensor pixels =
      tensor({1.0, 0.6, 0.0, -0.2, -1.0, 0.8, 0.0, -1.0}, {1, 4, 1, 2}).to(float32);
  const Tensor inside = space.encode(pixels);
  EXPECT_TRUE(allclose(inside.flatten(),
                       tensor({0.0, -1.0, -0.5, -1.0, -1.0, -1.0, 0.0, -1.0}).to(float32)));
  EXPECT_TRUE(allclose(space.decode(inside).select(3, 0), pixels.select(3, 0)));
}

TEST(Pixels, NoisyPixelArtComesBackExactly) {
  const Tensor sprites = signed_sprites(8);
  const Pixels space(PixelsConfig::measure(sprites, true));
  EXPECT_EQ(space.config().palette.size(), 7 * 8);
  EXPECT_EQ(space.config().colours, 4);
  const Tensor noisy = space.encode(sprites) + ((rand_like(sprites) - 0.5) * 0.3);
  EXPECT_TRUE(allclose(space.decode(noisy), sprites, {.atol = 1e-6}));
}

TEST(Pixels, APictureGivesUpAShadeRatherThanARareColour) {
  const Pixels space({.channels = 3, .palette = "000000ff080808ffffffffff", .colours = 2});
  const Tensor picture = full({1, 3, 1, 20}, -1);
  picture.narrow(3, 0, 8).fill_((8 / 127.5) - 1);
  picture.narrow(3, 19, 1).fill_(1);
  const Tensor result = space.decode(picture);
  EXPECT_EQ(amax(result.narrow(3, 0, 19)).item(), -1);
  EXPECT_EQ(amin(result.select(3, 19)).item(), 1);
}

TEST(Pixels, AlphaComesOutAsCleanAsTheDatas) {
  const Tensor hard = signed_sprites(4);
  const Tensor soft = interp2d(hard, {24, 24}, Interpolation::linear);
  for (const Tensor& data : {hard, soft}) {
    const Pixels space(PixelsConfig::measure(data, false));
    const Tensor noisy = (space.encode(data) * 0.97) + ((rand_like(data) - 0.5) * 0.05);
    ASSERT_EQ(haze_of(noisy), 1);
    EXPECT_NEAR(haze_of(space.decode(noisy)), haze_of(data), 0.01);
  }
}

TEST(Pixels, FlatArtLosesItsGrainAndKeepsItsEdges) {
  const Tensor flat = test::enlarged((rand({4, 3, 3, 3}) * 1.6) - 0.8, 8);
  const Pixels space(PixelsConfig::measure(flat, false));
  const Tensor grainy = flat + (randn_like(flat) * 0.04);
  EXPECT_LT(mse_loss(space.decode(grainy), flat).item(), mse_loss(grainy, flat).item() / 4);
  EXPECT_TRUE(allclose(space.decode(flat), flat, {.atol = 1e-6}));
  EXPECT_FALSE(PixelsConfig::measure(grainy, false).grain);
}

TEST(Pixels, RefusesABadConfigAndOtherChannels) {
  EXPECT_ERROR(Pixels({.palette = "red"}), "palette", "hexadecimal");
  EXPECT_ERROR(Pixels({.channels = 5}), "1 to 4 channels");
  EXPECT_ERROR(Pixels().decode(zeros({1, 3, 2, 2})), "(N, 4, H, W)");
}

Json folded_config(int64_t channels) {
  const UNet2dConfig unet = {.sample_size = 8,
                             .in_channels = channels,
                             .block_out_channels = {8, 8},
                             .layers_per_block = 1,
                             .norm_num_groups = 2};
  return Json::parse(unet.to_json(), "test").set("_class_name", "FoldedUNet").set("patch_size", 2);
}

// With an output of 0, it takes each value to be normal around 0 (or clear), with a deviation of
// 1/e.
TEST(FoldedUNet, IsAWienerFilterOnTheDefaultSchedule) {
  for (const int64_t channels : {1, 3, 4}) {
    const FoldedUNet network(folded_config(channels));
    for (const auto& [name, weight] : network.state_dict()) {
      if (name.find("conv_out") != std::string::npos) weight.detach().fill_(0);
    }
    const double centre = channels == 4 ? -1 : 0;
    const Tensor noisy = randn({2, channels, 8, 8});
    for (const size_t level : {20, 500, 950}) {
      const auto [timestep, signal, spread] = NoiseSchedule().levels()[level];
      const double variance = std::exp(-2);
      const double gain = signal * variance / ((signal * signal * variance) + (spread * spread));
      const Tensor clean = ((noisy - (signal * centre)) * gain) + centre;
      EXPECT_TRUE(allclose(network.predict(noisy, full({2}, timestep), {}),
                           ((noisy * signal) - clean) / spread, {.atol = 1e-3}))
          << channels << " channels at level " << level;
    }
  }
}

TEST(FoldedUNet, RefusesOtherSizesAndUnknownKeys) {
  EXPECT_ERROR(FoldedUNet(folded_config(3)).predict(zeros({1, 3, 6, 8}), zeros({1}), {}),
               "FoldedUNet", "multiples of 4");
  EXPECT_ERROR(FoldedUNet(folded_config(3).set("patch_size", 0)), "patch_size");
  EXPECT_ERROR(FoldedUNet(folded_config(3).set("layers", 2)), "layers");
  EXPECT_ERROR(
      Pipeline(FoldedUNet(folded_config(3)), {.schedule = {.objective = Objective::noise}}),
      "velocity");
}

TEST(Autoguidance, SteersAwayFromTheGuideAndIsOffAtOne) {
  Model parts;
  const auto& strong = dynamic_cast<DenoisingNetwork&>(parts.add("model", folded_config(3)));
  const auto& weak = dynamic_cast<DenoisingNetwork&>(parts.add("autoguide", folded_config(3)));
  const DiffusionModel model(std::move(parts), {.autoguidance = 3});
  const Tensor x = randn({1, 3, 8, 8});
  const Tensor t = full({1}, 400);
  EXPECT_TRUE(allclose(model.denoiser({}, 0, 1)(x, t),
                       (3 * strong.predict(x, t, {})) - (2 * weak.predict(x, t, {})),
                       {.atol = 1e-5}));
  EXPECT_TRUE(equal(model.denoiser({.guidance = 1}, 0, 1)(x, t), strong.predict(x, t, {})));
}

/// Predicts 0, and remembers at which levels it was asked.
struct Listener : DenoisingNetwork {
  Listener() : DenoisingNetwork(Json::object({{"sample_size", 1}})) {}
  Tensor predict(const Tensor& noisy, const Tensor& timesteps,
                 const NamedTensors& /*conditions*/) const override {
    heard = timesteps;
    return zeros_like(noisy);
  }
  mutable Tensor heard;
};

TEST(DiffusionLoss, ShiftsItsLevelsOnlyInTrainingAndWeighsThem) {
  DiffusionModel model(
      model_of(Listener()),
      {.schedule = {.objective = Objective::sample}, .noise_shift = 3, .weighs_levels = true});
  const Tensor& heard = model.get<Listener>().heard;
  Random random;
  const Tensor loss = model.loss({{"images", ones({4000, 1, 1, 1})}}, random);
  EXPECT_NEAR(sort(heard).values[2000].item(), 750, 20);
  double expected = 0;
  for (const int64_t level : heard.to(int64).to_vector<int64_t>()) {
    expected += std::pow(std::max(model.schedule().levels()[level].spread, 0.3), -2) / 4000;
  }
  EXPECT_NEAR(loss.item(), expected, 1e-4);
  model.eval();
  model.loss({{"images", ones({4000, 1, 1, 1})}}, random);
  EXPECT_NEAR(sort(heard).values[2000].item(), 500, 25);
}

}  // namespace
}  // namespace tapegrad::nn
