#include "tapegrad/nn/models/unet2d.h"

#include <thread>

#include "support/errors.h"
#include "tapegrad/autograd/gradcheck.h"
#include "tapegrad/autograd/ops.h"
#include "tapegrad/autograd/tape.h"
#include "tapegrad/core/memory.h"

// bench/peer/gradients.py compares the results and gradients with diffusers'.

namespace tapegrad::nn {
namespace {

using Names = std::vector<std::string>;

UNet2dConfig tiny() {
  return {.in_channels = 2,
          .block_out_channels = {4, 8},
          .layers_per_block = 1,
          .norm_num_groups = 2,
          .attention_head_dim = 4,
          .num_class_embeds = 3};
}

TEST(UNet2d, HasTheParametersOfDiffusers) {
  const UNet2d small({.in_channels = 1,
                      .block_out_channels = {32, 64, 64},
                      .layers_per_block = 1,
                      .down_block_types = Names(3, "DownBlock2D"),
                      .norm_num_groups = 8,
                      .attention_head_dim = 32});
  EXPECT_EQ(small.parameter_count(), 1'062'497);
  const StateDict state = small.state_dict();
  EXPECT_EQ(state.at("up_blocks.1.resnets.1.conv_shortcut.weight").shape(), (Shape{64, 96, 1, 1}));
  for (const char* name : {"time_embedding.linear_2.bias", "mid_block.attentions.0.to_out.0.weight",
                           "down_blocks.1.downsamplers.0.conv.weight", "conv_norm_out.bias"}) {
    EXPECT_TRUE(state.contains(name)) << name;
  }
}

TEST(UNet2d, OutputChannelsAndBlockTypesFollowTheOtherKeys) {
  const UNet2dConfig config =
      UNet2dConfig{.in_channels = 1, .block_out_channels = {32, 64, 64}}.resolved();
  EXPECT_EQ(config.out_channels, 1);
  EXPECT_EQ(config.down_block_types, (Names{"DownBlock2D", "AttnDownBlock2D", "AttnDownBlock2D"}));
  EXPECT_EQ(config.up_block_types, (Names{"AttnUpBlock2D", "AttnUpBlock2D", "UpBlock2D"}));
  EXPECT_EQ(config.size_multiple(), 4);
}

TEST(UNet2d, TakesTimestepsAndLabelsInEveryForm) {
  const UNet2d model(tiny());
  const Tensor x = randn({2, 2, 4, 6});
  const Tensor labels = full({2}, 1, {.dtype = int64});
  const Tensor y = model(x, tensor({7, 7}), labels);
  EXPECT_EQ(y.shape(), x.shape());
  const Tolerance close{.atol = 1e-5};
  EXPECT_TRUE(allclose(model(x, tensor({7, 7}, {.dtype = int64}), labels), y, close));
  EXPECT_TRUE(allclose(model(x, tensor(7, {.dtype = float64}), labels), y, close));
  EXPECT_TRUE(allclose(model(x, 7, labels[0]), y, close));
  EXPECT_FALSE(allclose(model(x, 7.5, labels), y, close));
  EXPECT_FALSE(allclose(model(x, 7, zeros_like(labels)), y, close));
}

TEST(UNet2d, NamesWhatIsWrongWithItsInput) {
  const UNet2d model(tiny());
  const Tensor x = randn({2, 2, 4, 4});
  const Tensor labels = zeros({2}, {.dtype = int64});
  EXPECT_ERROR(model(randn({2, 3, 4, 4}), 0, labels), "UNet2d", "(N, 2, H, W)", "(2, 3, 4, 4)");
  EXPECT_ERROR(model(Tensor(), 0, labels), "UNet2d", "absent");
  EXPECT_ERROR(model(randn({2, 2, 4, 5}), 0, labels), "multiples of 2", "(2, 2, 4, 5)");
  EXPECT_ERROR(model(x, zeros({3}), labels), "timesteps", "2 samples", "(3)");
  EXPECT_ERROR(model(x, 0), "class labels", "absent");
  EXPECT_ERROR(model(x, 0, full({2}, 3, {.dtype = int64})), "3");
  UNet2dConfig plain = tiny();
  plain.num_class_embeds = {};
  EXPECT_ERROR(UNet2d{plain}(x, 0, labels), "num_class_embeds");
}

TEST(UNet2d, EveryParameterGetsAGradientAndTheyAreRight) {
  UNet2dConfig config = tiny();
  config.dropout = 0.2;
  config.resnet_time_scale_shift = "scale_shift";
  UNet2d model(config);
  model.to(float64);
  const Tensor x = randn({1, 2, 2, 4}, {.dtype = float64}).requires_grad_();
  const auto run = [&] { return model(x, 3, zeros({1}, {.dtype = int64})); };
  {
    Tape tape;
    tape.backward(sum(run()));
  }
  std::vector<Tensor> checked = {x};
  for (const auto& [name, parameter] : model.named_parameters()) {
    EXPECT_TRUE(parameter.grad().defined()) << name;
    if (name == "time_embedding.linear_1.bias") checked.push_back(parameter);
  }
  const GradcheckResult check = gradcheck(run, checked);
  EXPECT_TRUE(check.ok) << check.message;
}

TEST(UNet2d, ThreadsAndClonesGiveTheSameBits) {
  const UNet2d model(tiny());
  const Tensor x = randn({1, 2, 4, 4});
  const Tensor labels = zeros({1}, {.dtype = int64});
  const Tensor expected = clone(model)(x, 5, labels);
  std::vector<Tensor> results(3);
  {
    std::vector<std::jthread> threads;
    threads.reserve(results.size());
    for (Tensor& result : results) threads.emplace_back([&] { result = model(x, 5, labels); });
  }
  for (const Tensor& result : results) EXPECT_TRUE(equal(result, expected));
}

TEST(UNet2dConfig, SurvivesJson) {
  UNet2dConfig config = tiny();
  config.sample_size = {4, 6};
  config.attention_head_dim = {};
  config.mid_block_type = {};
  config.freq_shift = 1;
  config.norm_eps = 1e-6;
  EXPECT_EQ(UNet2dConfig::from_json(config.to_json()), config.resolved());
}

TEST(UNet2dConfig, AbsentKeysAreThoseOfDiffusers) {
  const UNet2dConfig config = UNet2dConfig::from_json(
      "\xEF\xBB\xBF{\r\n\"in_channels\": 1, \"sample_size\": 32, \"_diffusers_version\": "
      "\"0.4\",\r\n"
      "\"act_fn\": \"silu\", \"mid_block_scale_factor\": 1.0, \"class_embed_type\": null}\r\n");
  EXPECT_EQ(config,
            (UNet2dConfig{.sample_size = 32, .in_channels = 1, .out_channels = 3}.resolved()));
  EXPECT_EQ(config.block_out_channels.back(), 896);
}

TEST(UNet2dConfig, AnErrorNamesTheKey) {
  for (const std::string member : {R"("layers_per_blok": 1)",
                                   R"("layers_per_block": "2")",
                                   R"("layers_per_block": 1.5)",
                                   R"("layers_per_block": 1000000000)",
                                   R"("in_channels": 0)",
                                   R"("out_channels": null)",
                                   R"("act_fn": "mish")",
                                   R"("time_embedding_type": "fourier")",
                                   R"("upsample_type": "resnet")",
                                   R"("class_embed_type": "identity")",
                                   R"("mid_block_scale_factor": 1.41)",
                                   R"("mid_block_type": "UNetMidBlock2DCrossAttn")",
                                   R"("_class_name": "UNet1DModel")",
                                   R"("block_out_channels": [])",
                                   R"("block_out_channels": [32, 64])",
                                   R"("down_block_types": [])",
                                   R"("up_block_types": ["a", "b", "c", "d"])",
                                   R"("norm_num_groups": 5)",
                                   R"("attention_head_dim": 1000)",
                                   R"("attn_norm_num_groups": 5)",
                                   R"("resnet_time_scale_shift": "spatial")",
                                   R"("downsample_padding": 2)",
                                   R"("dropout": 1)",
                                   R"("freq_shift": 112)",
                                   R"("norm_eps": 0)",
                                   R"("sample_size": [1, 2, 3])",
                                   R"("sample_size": -4)",
                                   R"("add_attention": 1)",
                                   R"("num_train_timesteps": "many")"}) {
    const std::string key = member.substr(1, member.find('"', 1) - 1);
    EXPECT_ERROR(UNet2dConfig::from_json("{" + member + "}", "model.json"), "model.json", key);
  }
  EXPECT_ERROR(UNet2dConfig::from_json("[1]"), "object");
}

TEST(UNet2dConfig, AnAbsurdSizeIsRefusedBeforeAnythingIsAllocated) {
  const int64_t before = memory_stats().system_allocations;
  EXPECT_ERROR(UNet2d({.block_out_channels = {32, 1 << 20}}), "GB", "block_out_channels");
  EXPECT_ERROR(UNet2d({.block_out_channels = {INT64_MAX}}), "block_out_channels");
  EXPECT_EQ(memory_stats().system_allocations, before);
}

}  // namespace
}  // namespace tapegrad::nn
