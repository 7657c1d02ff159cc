#include "support/errors.h"
#include "support/values.h"
#include "tapegrad/tapegrad.h"

namespace tapegrad::nn {
namespace {

Lambda plus_one() {
  return Lambda([](const Tensor& x) { return x + 1; });
}

UNet2d hookable_unet(const char* scale_shift = "default") {
  UNet2dConfig config = {.in_channels = 1, .out_channels = 1, .block_out_channels = {8, 16}};
  config.norm_num_groups = 4;
  config.resnet_time_scale_shift = scale_shift;
  return UNet2d(config);
}

TEST(Hooks, RunInOrderMayReplaceValuesAndGoWhenRemoved) {
  Lambda layer = plus_one();
  const HookHandle before = layer.register_forward_pre_hook([](Tensor& x) { x = x * 10; });
  const HookHandle first = layer.register_forward_hook([](const Tensor&, Tensor& y) { y = y * 2; });
  layer.register_forward_hook([](const Tensor& x, Tensor& y) { y = y + x; });
  EXPECT_EQ(layer(ones({1})).item(), 32);
  EXPECT_EQ(clone(layer)(ones({1})).item(), 2);
  first.remove();
  first.remove();
  before.remove();
  EXPECT_EQ(layer(ones({1})).item(), 3);
  EXPECT_ERROR(layer.register_forward_hook({}), "empty");
}

TEST(Hooks, FollowTheirModuleMayRemoveThemselvesAndAreOutlivedByAHandle) {
  int calls = 0;
  HookHandle handle;
  {
    Lambda layer = plus_one();
    handle = layer.register_forward_hook([&](const Tensor&, const Tensor&) {
      handle.remove();
      ++calls;
    });
    const Sequential model(std::move(layer));
    model(model(ones({1})));
  }
  handle.remove();
  EXPECT_EQ(calls, 1);
}

TEST(Hooks, GiveFeaturesThatALossCanUse) {
  Sequential model(Linear(2, 1), Tanh());
  Tensor features;
  model.submodule("0").register_forward_hook([&](const Tensor&, const Tensor& y) { features = y; });
  Tape tape;
  model(tensor({{3, 4}}));
  tape.backward(features.sum());
  EXPECT_VALUES(model.submodule<Linear>("0").weight.grad(), tensor({{3, 4}}));
}

TEST(Hooks, ReachEveryLayerOfAUNetThoughMostAreFused) {
  for (const char* scale_shift : {"default", "scale_shift"}) {
    UNet2d model = hookable_unet(scale_shift);
    const Tensor x = randn({2, 1, 4, 4});
    const Tensor fused = model(x, 5);
    std::map<std::string, int> calls;
    model.apply<Callable>([&](Callable& layer) {
      layer.register_forward_hook([&count = calls[layer.path()]](auto&, auto&) { ++count; });
    });
    EXPECT_VALUES(model(x, 5), fused, 1e-4);
    EXPECT_TRUE(calls.contains("mid_block.resnets.0.conv1") && calls.contains("up_blocks.1"));
    for (const auto& [path, count] : calls) EXPECT_EQ(count, 1) << path;
  }
}

TEST(Hooks, SeeTheOutputOfARecurrentLayerAndLeaveItsState) {
  GRU layer(2, 3);
  const Tensor x = randn({1, 4, 2});
  const auto [output, state] = layer(x);
  layer.register_forward_hook([](const Tensor&, Tensor& y) { y = -y; });
  EXPECT_VALUES(layer(x).output, -output);
  EXPECT_VALUES(layer(x).state, state);
}

TEST(Hooks, ReachTheBlocksOfADiTAndBothFormsOfAttention) {
  DiT model({.in_channels = 1, .num_layers = 2, .num_attention_heads = 2, .attention_head_dim = 4});
  MultiheadAttention attention(8, 2);
  std::vector<Shape> seen;
  const auto note = [&](const Tensor&, const Tensor& y) { seen.push_back(y.shape()); };
  model.submodule("transformer_blocks.1").register_forward_hook(note);
  attention.register_forward_hook(note);
  model.predict(ones({1, 1, 4, 4}), ones({1}), {});
  const Tensor x = randn({2, 3, 8});
  const Tensor doubled = attention(2 * x);
  attention.register_forward_pre_hook([](Tensor& input) { input = 2 * input; });
  EXPECT_VALUES(attention(x, x, x), doubled);
  EXPECT_EQ(seen, (std::vector<Shape>{{1, 4, 8}, {2, 3, 8}, {2, 3, 8}}));
}

TEST(Hooks, ThatChangedACheckpointsValuesCannotGoBeforeItsBackward) {
  Sequential model(Linear(2, 2), Tanh(), Linear(2, 1));
  const HookHandle hook =
      model.submodule("1").register_forward_hook([](const Tensor&, Tensor& y) { y = y + 1; });
  Tape tape;
  const Tensor loss = checkpoint(std::cref(model), ones({1, 2}));
  hook.remove();
  EXPECT_ERROR(tape.backward(loss), "hooks must stay");
}

TEST(Submodule, SaysWhatIsThereWhenThePathOrTheTypeIsWrong) {
  UNet2d model = hookable_unet();
  EXPECT_ERROR(model.submodule("mid_block.resnet.0"), "\"mid_block.resnet\"",
               "attentions, resnets");
  EXPECT_ERROR(model.submodule<Linear>("conv_in"), "\"conv_in\" is a Conv2d", "no Linear");
}

TEST(ErrorsInAModel, GiveTheInnermostPathTheOpAndBothShapes) {
  const Sequential model(Linear(2, 3), Sequential(ReLU(), Linear(4, 1)));
  try {
    model(ones({5, 2}));
    ADD_FAILURE() << "no error";
  } catch (const Error& error) {
    EXPECT_STREQ(error.what(),
                 "in 1.1 (Linear): linear: weight (1, 4) takes 4 features, but x is (5, 3)");
  }
}

TEST(ErrorsInAModel, GiveThePathInABackwardToo) {
  Sequential model(Linear(2, 3), Sequential(ReLU(), Linear(3, 1)));
  Tape tape;
  const Tensor loss = model(ones({1, 2})).sum();
  model.submodule<Linear>("1.1").weight.detach().zero_();
  EXPECT_ERROR(tape.backward(loss), "backward of linear in 1.1: ", "has been written since");
}

TEST(ErrorsInAModel, SayWhereANanFirstAppeared) {
  UNet2d model = hookable_unet();
  model.submodule<Conv2d>("mid_block.resnets.1.conv2").bias.detach().fill_(NAN);
  const DetectNan watchful;
  EXPECT_ERROR(model(ones({1, 1, 4, 4}), 5), "in mid_block.resnets.1 (ResBlock): resblock");
}

}  // namespace
}  // namespace tapegrad::nn
