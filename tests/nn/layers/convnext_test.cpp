#include "tapegrad/nn/convnext.h"

#include "support/errors.h"
#include "support/values.h"
#include "tapegrad/autograd/ops.h"

namespace tapegrad::nn {
namespace {

TEST(ConvNeXtBlock, FollowsThePapersFormulaUnderItsNames) {
  const ConvNeXtBlock2d block(3, {.layer_scale = 0.5});
  const StateDict p = clone(block).state_dict();
  EXPECT_EQ(p.size(), 9);
  EXPECT_EQ(p.at("dwconv.weight").shape(), (Shape{3, 1, 7, 7}));
  EXPECT_EQ(p.at("pwconv1.weight").shape(), (Shape{12, 3}));
  EXPECT_VALUES(p.at("gamma"), full({3}, 0.5));

  const Tensor x = randn({2, 3, 4, 5});
  Tensor h = conv2d(x, p.at("dwconv.weight"), p.at("dwconv.bias"), {.padding = 3, .groups = 3});
  h = layer_norm(h.transpose(1, 3), p.at("norm.weight"), p.at("norm.bias"), 1e-6);
  h = gelu(linear(h, p.at("pwconv1.weight"), p.at("pwconv1.bias")));
  h = linear(h, p.at("pwconv2.weight"), p.at("pwconv2.bias"));
  EXPECT_VALUES(block(x), x + (0.5 * h.transpose(1, 3)), 1e-5);
}

TEST(ConvNeXtBlock, DropPathSkipsWholeSamplesInTraining) {
  manual_seed(1);
  ConvNeXtBlock1d block(2, {.intermediate_channels = 5, .layer_scale = 0, .drop_path = 0.5});
  EXPECT_FALSE(block.gamma.defined());
  const Tensor x = randn({16, 2, 6});
  const Tensor dropped = block(x) - x;
  block.eval();
  const Tensor is_kept = (norm(dropped, {1, 2}, true) > 0).to(float32);
  EXPECT_NEAR(is_kept.mean().item(), 0.5, 0.4);
  EXPECT_VALUES(dropped, 2 * is_kept * (block(x) - x), 1e-5);
}

TEST(ConvNeXtBlock, RefusesWrongSizes) {
  EXPECT_ERROR(ConvNeXtBlock1d(0), "ConvNeXtBlock", "channels");
  EXPECT_ERROR(ConvNeXtBlock1d(2, {.drop_path = 2}), "ConvNeXtBlock", "drop_path");
  EXPECT_ERROR(ConvNeXtBlock1d(2)(ones({1, 3, 4})), "ConvNeXtBlock", "(N, 2, L)", "(1, 3, 4)");
  EXPECT_ERROR(ConvNeXtBlock2d(2)(ones({1, 2, 4})), "ConvNeXtBlock", "(N, 2, H, W)");
}

}  // namespace
}  // namespace tapegrad::nn
