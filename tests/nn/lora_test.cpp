#include "support/errors.h"
#include "support/scratch.h"
#include "support/values.h"
#include "tapegrad/autograd/files.h"
#include "tapegrad/autograd/ops.h"
#include "tapegrad/autograd/tape.h"
#include "tapegrad/nn/layers.h"
#include "tapegrad/nn/models/codec.h"
#include "tapegrad/nn/models/diffwave.h"
#include "tapegrad/nn/models/unet2d.h"

namespace tapegrad::nn {
namespace {

std::vector<std::string> saved_names(const Module& module) {
  std::vector<std::string> names;
  for (const auto& [name, values] : module.state_dict()) names.push_back(name);
  return names;
}

/// As if they had been trained.
void move_adapters(const Module& module) {
  for (const auto& [name, parameter] : module.named_parameters()) {
    if (name.ends_with("lora_B")) parameter.normal_(0, 0.1);
  }
}

/// Takes a model through an adapter's whole life, where `run` calls it on fixed inputs.
template <class M, class Run>
void expect_adaptable(M model, const Run& run) {
  SCOPED_TRACE(model.summary());
  model.eval();
  const std::vector<std::string> plain_names = saved_names(model);
  M loaded = clone(model);
  const Tensor before = run(model);
  add_lora(model, {.rank = 2, .alpha = 3});
  EXPECT_TRUE(equal(run(model), before));

  move_adapters(model);
  const Tensor adapted = run(model);
  EXPECT_FALSE(equal(adapted, before));
  {
    Tape tape;
    tape.backward(sum(run(model).square()));
  }
  for (const auto& [name, parameter] : model.named_parameters()) {
    const bool is_adapter = name.find("lora_") != std::string::npos;
    EXPECT_EQ(parameter.grad().defined(), is_adapter) << name;
  }
  EXPECT_TRUE(equal(run(clone(model)), adapted));

  add_lora_from(loaded, model.state_dict());
  loaded.load_state_dict(model.state_dict());
  EXPECT_TRUE(equal(run(loaded), adapted));

  merge_lora(model);
  EXPECT_EQ(saved_names(model), plain_names);
  EXPECT_TRUE(equal(run(model), adapted));
  EXPECT_TRUE(equal(run(clone(model)), adapted));
}

auto on(const Tensor& x) {
  return [x](const Layer& layer) { return layer(x); };
}

TEST(Lora, AdaptsEveryWeightedLayer) {
  expect_adaptable(Linear(3, 4), on(randn({2, 3})));
  expect_adaptable(Embedding(5, 3), on(arange(4)));
  expect_adaptable(Conv1d(4, 6, 3, {.groups = 2}), on(randn({2, 4, 5})));
  expect_adaptable(Conv2d(2, 3, 3), on(randn({2, 2, 4, 5})));
  expect_adaptable(Conv3d(2, 3, 2), on(randn({1, 2, 3, 3, 3})));
  expect_adaptable(ConvTranspose1d(2, 3, 4, {.stride = 2}), on(randn({2, 2, 5})));
  expect_adaptable(ConvTranspose2d(3, 2, 2), on(randn({2, 3, 4, 4})));
}

TEST(Lora, ComposesWithEitherNorm) {
  expect_adaptable(weight_norm(Conv1d(2, 3, 3)), on(randn({2, 2, 5})));
  expect_adaptable(spectral_norm(Linear(3, 4)), on(randn({2, 3})));
}

TEST(Lora, AdaptsBlocksThatFuseTheirLayers) {
  const Tensor x = randn({2, 4, 4, 4});
  expect_adaptable(ResBlock(4, 8, {.groups = 2}), [&](const ResBlock& block) { return block(x); });
  expect_adaptable(AttentionBlock(4, {.groups = 2}), on(x));
  expect_adaptable(Upsample2d(4), on(x));
}

TEST(Lora, AdaptsTheLibrarysModels) {
  const Tensor t = tensor({3, 800});
  const Tensor images = randn({2, 1, 8, 8});
  expect_adaptable(UNet2d({.sample_size = 8,
                           .in_channels = 1,
                           .block_out_channels = {8, 16},
                           .layers_per_block = 1,
                           .norm_num_groups = 4}),
                   [&](const UNet2d& unet) { return unet(images, t); });

  const Tensor wave = randn({2, 1, 30});
  const Tensor mel = randn({2, 4, 5});
  expect_adaptable(DiffWave({.segment_samples = 60,
                             .n_fft = 16,
                             .n_mels = 4,
                             .upsample_strides = {3, 2},
                             .residual_channels = 16,
                             .residual_layers = 2}),
                   [&](const DiffWave& model) { return model(wave, t, mel); });
  expect_adaptable(Codec({.segment_samples = 120,
                          .channels = 2,
                          .strides = {3, 2},
                          .latent_channels = 4,
                          .codebooks = 2,
                          .codebook_size = 8,
                          .stft_sizes = {16}}),
                   [&](const Codec& codec) {
                     const auto [decoded, tokens, loss] = codec(wave);
                     return decoded + loss;
                   });
}

TEST(Lora, AddsTheProductOfItsFactorsTimesAlphaOverRank) {
  Linear layer(2, 2);
  layer.weight.fill_(1);
  add_lora(layer, {.rank = 2, .alpha = 1});
  layer.part("lora_A").copy_(tensor({{1, 2}, {0, 4}}));
  layer.part("lora_B").copy_(tensor({{2, 0}, {4, 1}}));
  EXPECT_VALUES(layer.effective_weight(), tensor({{2, 3}, {3, 7}}));
  layer.set_weight(eye(2));
  EXPECT_VALUES(layer.effective_weight(), eye(2));
}

TEST(Lora, GoesWhereTheFilterSaysAndLeavesEarlierAdaptersTrained) {
  Sequential model(Linear(2, 2), Sequential(Linear(2, 2), Linear(2, 2)));
  add_lora(model, {.rank = 1, .filter = [](const std::string& name) { return name == "0"; }});
  add_lora(model, {.rank = 3, .filter = [](const std::string& name) { return name == "1.1"; }});
  std::vector<std::string> trained;
  for (const Tensor& parameter : model.parameters()) {
    if (parameter.requires_grad()) trained.push_back(parameter.name());
  }
  EXPECT_EQ(trained,
            (std::vector<std::string>{"0.lora_A", "0.lora_B", "1.1.lora_A", "1.1.lora_B"}));

  const test::Scratch scratch;
  move_adapters(model);
  save(scratch / "model.safetensors", model.state_dict());
  const StateDict state = load(scratch / "model.safetensors");
  Sequential loaded(Linear(2, 2), Sequential(Linear(2, 2), Linear(2, 2)));
  Random expected = default_random();
  add_lora_from(loaded, state);
  add_lora_from(loaded, state);
  EXPECT_TRUE(equal(rand({2}), rand({2}, expected)));
  loaded.load_state_dict(state);
  EXPECT_VALUES(loaded(ones({2})), model(ones({2})));
}

TEST(Lora, MergesEachOfTwoTiedWeightsApart) {
  Sequential model(Embedding(3, 2), Linear(2, 3));
  dynamic_cast<Linear&>(model[1]).weight = dynamic_cast<Embedding&>(model[0]).weight;
  add_lora(model);
  move_adapters(model);
  const Tensor adapted = model(arange(3));
  merge_lora(model);
  EXPECT_VALUES(model(arange(3)), adapted);
}

TEST(Lora, RefusesBadOptions) {
  Linear layer(2, 2);
  EXPECT_ERROR(add_lora(layer, {.rank = 0}), "add_lora", "rank", "0");
  EXPECT_ERROR(add_lora(layer, {.alpha = -1}), "add_lora", "alpha", "-1");
  EXPECT_ERROR(add_lora(layer, {.filter = [](const std::string&) { return false; }}), "filter");
  EXPECT_TRUE(layer.weight.requires_grad());
  add_lora(layer);
  EXPECT_ERROR(add_lora(layer), "add_lora", "already");
}

TEST(Lora, IsNotAddedFromAPlainOrMalformedState) {
  Sequential model(Linear(2, 3), Linear(3, 4));
  Sequential adapted = clone(model);
  add_lora(adapted, {.rank = 2});
  const auto add_with = [&](const char* name, const Tensor& values) {
    StateDict state = adapted.state_dict();
    state[name] = values;
    if (!values.defined()) state.erase(name);
    add_lora_from(model, state);
  };
  EXPECT_ERROR(add_with("1.lora_scale", {}), "add_lora_from", "no 1.lora_scale");
  EXPECT_ERROR(add_with("1.lora_A", {}), "no 1.lora_A");
  EXPECT_ERROR(add_with("1.lora_A", tensor(1)), "1.lora_A must be", "()");
  EXPECT_ERROR(add_with("1.lora_A", ones({0, 3})), "1.lora_A must be", "(0, 3)");
  EXPECT_ERROR(add_with("1.lora_B", ones({4, 5})), "1.lora_B must be (4, 2)", "(4, 5)");
  EXPECT_ERROR(add_with("2.lora_A", ones({2, 3})), "2.lora_A", "no weighted layer");
  add_lora_from(model, model.state_dict());
  EXPECT_EQ(model.parameters().size(), 4U);
  EXPECT_TRUE(model.parameters()[0].requires_grad());

  add_lora(model, {.rank = 1});
  EXPECT_ERROR(add_lora_from(model, adapted.state_dict()), "0.lora_A must be (1, 2)", "(2, 2)");
}

}  // namespace
}  // namespace tapegrad::nn
