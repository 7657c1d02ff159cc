#include "tapegrad/nn/models/dit.h"

#include <filesystem>

#include "support/errors.h"
#include "support/scratch.h"
#include "support/values.h"
#include "support/warnings.h"
#include "support/waves.h"
#include "tapegrad/nn/diffusion/pipeline.h"

// bench/peer/gradients.py compares the results and gradients of more configs with diffusers'.

namespace tapegrad::nn {
namespace {

DiT wavy_dit(const Dims& size = 4) {
  DiT model({.sample_size = size,
             .in_channels = 1,
             .out_channels = 2,
             .num_layers = 2,
             .num_attention_heads = 2,
             .attention_head_dim = 4,
             .num_embeds_ada_norm = 3});
  test::fill_with_waves(model);
  return model;
}

TEST(DiT, GivesTheValuesOfDiffusers) {
  const DiT model = wavy_dit();
  EXPECT_EQ(model.parameter_count(), 7120);
  const Tensor x = test::waves({2, 1, 4, 4});
  const Tensor labels = tensor({1, 3}, test::integers);
  const Tensor y = model(x, tensor({7, 900}), labels);
  EXPECT_TRUE(test::has_values(
      y.select(2, 1),
      {-0.719493, -0.793756, -0.119619, -0.794710, 0.158426, 0.026226, 0.225372, 1.016287,
       -0.668860, -0.588072, -0.298321, -0.270148, 0.026064, 0.310920, 0.267868, 0.554929},
      1e-4));
  EXPECT_TRUE(test::has_values(model(test::waves({1, 1, 6, 6}), tensor(7), labels[0])[0][0][4],
                               {-0.327369, -0.165323, -0.321150, -0.311704, -1.631898, -0.120194},
                               1e-4));
  // Without a label it takes "none", and a prediction has no variance.
  EXPECT_VALUES(clone(model).predict(x, tensor(900), {})[1], y[1].narrow(0, 0, 1), 1e-5);
}

TEST(DiT, NamesWhatItDoesNotSupport) {
  for (const auto& [key, value] : {std::pair<const char*, Json>{"norm_type", "ada_norm"},
                                   {"activation_fn", "relu"},
                                   {"num_embeds_ada_norm", Json()},
                                   {"sample_size", 7},
                                   {"patch_size", 0},
                                   {"num_layer", 2}}) {
    const std::string config = Json::object({{key, value}}).dump();
    EXPECT_TRUE(
        test::fails_with([&] { DiTConfig::from_json(config, "own.json"); }, {"own.json", key}));
  }
  EXPECT_ERROR(DiT({.attention_head_dim = 1 << 20}), "DiT", "GB");
  EXPECT_ERROR(wavy_dit()(ones({1, 1, 3, 4}), tensor(0)), "patch_size, 2", "(1, 1, 3, 4)");
}

TEST(DiT, GoesThroughADiffusersFolderWithItsLabelForNone) {
  const test::Scratch scratch;
  const test::Warnings warnings;
  const Pipeline original{DiffusionModel(model_of(wavy_dit()))};
  original.saved().save_diffusers(scratch.path());
  EXPECT_EQ(warnings.count("DiTPipeline needs an autoencoder"), 1);
  EXPECT_EQ(Json::read(scratch / "transformer/config.json")["sample_size"], Json(4));
  std::filesystem::remove(scratch / "tapegrad.json");
  const Pipeline loaded = Pipeline::load(scratch.path());
  EXPECT_EQ(loaded.config().classes, (std::vector<std::string>{"0", "1", "2"}));
  const SampleOptions job = {.count = 2, .steps = 2, .guidance = 2};
  EXPECT_VALUES(loaded.sample(job), original.sample(job));

  const Pipeline oblong{DiffusionModel(model_of(wavy_dit({2, 4})))};
  EXPECT_ERROR(oblong.saved().save_diffusers(scratch / "oblong"), "only squares", "4x2");
}

}  // namespace
}  // namespace tapegrad::nn
