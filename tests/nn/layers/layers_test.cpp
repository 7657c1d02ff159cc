#include "tapegrad/nn/layers.h"

#include <cmath>

#include "support/errors.h"
#include "support/values.h"
#include "tapegrad/autograd/gradcheck.h"
#include "tapegrad/autograd/ops.h"
#include "tapegrad/autograd/tape.h"

namespace tapegrad::nn {
namespace {

using test::has_values;

/// What a convolution with the kernel 1, 10, 100, ... makes of 1 2 3 4: its digits are the window.
Tensor windows(int64_t kernel, ConvLayerOptions options) {
  options.bias = false;
  const Conv1d conv(1, 1, kernel, options);
  conv.weight.copy_(tensor({1000, 100, 10, 1}).slice(0, -kernel));
  return conv(tensor({1, 2, 3, 4}, {1, 1, 4}));
}

TEST(Conv, PadsByRuleAndMode) {
  EXPECT_TRUE(has_values(windows(3, {.padding = "valid"}), {123, 234}, 0.01));
  EXPECT_TRUE(has_values(windows(3, {.padding = "same"}), {12, 123, 234, 340}, 0.01));
  EXPECT_TRUE(has_values(windows(2, {.padding = "same"}), {12, 23, 34, 40}, 0.01));
  EXPECT_TRUE(has_values(windows(3, {.stride = 2, .padding = "same"}), {12, 234}, 0.01));
  EXPECT_TRUE(has_values(windows(3, {.padding = "causal"}), {1, 12, 123, 234}, 0.01));
  EXPECT_TRUE(has_values(windows(2, {.padding = "causal", .dilation = 2}), {1, 2, 13, 24}, 0.01));
  const auto in_mode = [](PadMode mode) {
    return windows(3, {.padding = 1, .padding_mode = mode});
  };
  EXPECT_TRUE(has_values(in_mode(PadMode::reflect), {212, 123, 234, 343}, 0.01));
  EXPECT_TRUE(has_values(in_mode(PadMode::replicate), {112, 123, 234, 344}, 0.01));
  EXPECT_TRUE(has_values(in_mode(PadMode::circular), {412, 123, 234, 341}, 0.01));
}

TEST(Conv, PadsEachAxisByItself) {
  const Tensor x = randn({1, 2, 5, 7});
  EXPECT_EQ(Conv2d(2, 3, {2, 5}, {.padding = "same"})(x).shape(), (Shape{1, 3, 5, 7}));
  EXPECT_EQ(Conv2d(2, 3, 1, {.padding = {2, 0}, .padding_mode = PadMode::reflect})(x).shape(),
            (Shape{1, 3, 9, 7}));
  EXPECT_EQ(Conv3d(1, 2, {2, 3, 4}, {.padding = "causal"})(x.unsqueeze(0)).shape(),
            (Shape{1, 2, 2, 5, 7}));
}

TEST(ConvTranspose, ARuleMultipliesTheLengthByTheStride) {
  for (const char* rule : {"same", "causal"}) {
    for (int64_t stride = 1; stride <= 5; ++stride) {
      for (int64_t kernel = 1; kernel <= 10; ++kernel) {
        const ConvTranspose1d up(1, 1, kernel, {.stride = stride, .padding = rule});
        EXPECT_EQ(up(ones({1, 1, 4})).size(2), 4 * stride) << rule << stride << ' ' << kernel;
      }
    }
  }
  const ConvTranspose1d causal(1, 1, 4, {.stride = 2, .padding = "causal", .bias = false});
  causal.weight.fill_(1);
  EXPECT_TRUE(has_values(causal(tensor({0, 1, 2}, {1, 1, 3})), {0, 0, 1, 1, 3, 3}));
}

TEST(Layers, RefuseBadArguments) {
  EXPECT_ERROR(ResBlock(8, 8, {.groups = 2})(ones({1, 4, 2, 2})), "ResBlock", "(N, 8, H, W)",
               "(1, 4, 2, 2)");
  EXPECT_ERROR(Linear(0, 3), "Linear", "in_features", "0");
  EXPECT_ERROR(Linear(int64_t{1} << 40, 3), "Linear", "in_features");
  EXPECT_ERROR(Embedding(3, -1), "Embedding", "width", "-1");
  EXPECT_ERROR(Conv2d(4, 6, 3, {.groups = 4}), "Conv2d", "6 channels", "4 groups");
  EXPECT_ERROR(Conv2d(4, 6, {3, 3, 3}), "Conv2d", "kernel", "(3, 3, 3)");
  EXPECT_ERROR(Conv1d(4, 6, 3, {.padding = "smae"}), "Conv1d", "smae");
  EXPECT_ERROR(Conv1d(4, 6, 2, {.padding = "same"})(Tensor()), "conv1d");
  EXPECT_ERROR(ConvTranspose1d(1, 1, 4, {.stride = 2, .padding = "same", .output_padding = 1}),
               "ConvTranspose1d", "output_padding");
  EXPECT_ERROR(GroupNorm(3, 8), "GroupNorm", "8 channels", "3 groups");
  EXPECT_ERROR(InstanceNorm(3)(ones({1, 6, 2})), "(N, 3, ...)", "(1, 6, 2)");
  EXPECT_ERROR(LayerNorm({2, 3})(ones({3, 2})), "LayerNorm", "(2, 3)", "(3, 2)");
  EXPECT_ERROR(Dropout(1.5), "Dropout", "1.5");
  EXPECT_ERROR(Upsample(0), "Upsample", "factor");
  EXPECT_ERROR(MultiheadAttention(8, 3), "8", "3 heads");
  EXPECT_ERROR(MultiheadAttention(8, 2)(ones({4, 8})), "query", "(N, L, 8)");
  EXPECT_ERROR(AttentionBlock(8, {.head_dim = 16}), "head_dim", "16");
  EXPECT_ERROR(ResBlock(4, 4, {.groups = 2})(ones({1, 4, 2, 2}), ones({1, 3})), "time_channels");
  EXPECT_ERROR(ResBlock(4, 4, {.time_channels = 3, .groups = 2})(ones({1, 4, 2, 2})), "absent");
}

TEST(BatchNorm, TracksStatisticsOnlyInTraining) {
  BatchNorm norm(1);
  const Tensor x = tensor({1, 4}, {1, 1, 2});
  EXPECT_TRUE(has_values(norm(x), {-1, 1}, 1e-5));
  norm.eval();
  EXPECT_TRUE(has_values(norm(x), {0.75 / std::sqrt(1.35), 3.75 / std::sqrt(1.35)}, 1e-4));
  EXPECT_TRUE(has_values(norm.running_mean, {0.25}));
  EXPECT_TRUE(has_values(norm.num_batches_tracked, {1}));

  BatchNorm untracked(1, {.track_running_stats = false});
  untracked.eval();
  EXPECT_TRUE(has_values(untracked(x), {-1, 1}, 1e-5));
}

TEST(Norms, CoverTheirWholeShapeWithoutAWeight) {
  const Tensor x = randn({2, 3, 4});
  const Tolerance close{.atol = 1e-5};
  EXPECT_TRUE(
      allclose(LayerNorm({3, 4}, {.elementwise_affine = false})(x), LayerNorm({3, 4})(x), close));
  EXPECT_TRUE(
      allclose(RMSNorm({3, 4}, {.elementwise_affine = false})(x), RMSNorm({3, 4})(x), close));
}

TEST(Dropout, ActsOnlyInTraining) {
  const Tensor x = randn({2, 4, 4, 4});
  for (auto& model :
       {std::make_unique<Sequential>(Dropout(0.5)),
        std::make_unique<Sequential>(ResBlock(4, 4, {.groups = 2, .dropout = 0.5}))}) {
    EXPECT_FALSE(equal(model->forward(x), model->forward(x)));
    model->eval();
    EXPECT_TRUE(equal(model->forward(x), model->forward(x)));
  }
}

TEST(ResizingLayers, GiveTheSizesAsked) {
  const Tensor x = randn({1, 4, 4, 6});
  EXPECT_EQ(Upsample(1.5, Interpolation::bicubic)(x).shape(), (Shape{1, 4, 6, 9}));
  EXPECT_EQ(Upsample(0.5)(x[0]).shape(), (Shape{4, 4, 3}));
  EXPECT_EQ(Upsample2d(4)(x).shape(), (Shape{1, 4, 8, 12}));
  EXPECT_EQ(Downsample2d(4, {.padding = 0})(x).shape(), (Shape{1, 4, 2, 3}));
  EXPECT_EQ(Sequential(MaxPool2d(2), PixelShuffle(2), AvgPool2d({1, 2}))(x).shape(),
            (Shape{1, 1, 4, 3}));
  EXPECT_EQ(Sequential(PixelUnshuffle(2), AdaptiveAvgPool2d(1), Flatten())(x).shape(),
            (Shape{1, 16}));
}

TEST(MultiheadAttention, CausalOutputsIgnoreWhatComesLater) {
  const MultiheadAttention attention(8, 2);
  const Tensor x = randn({2, 5, 8});
  const Tensor start = x.slice(1, 0, 3);
  EXPECT_TRUE(allclose(attention(x, x, x, {.is_causal = true}).slice(1, 0, 3),
                       attention(start, start, start, {.is_causal = true}), {.atol = 1e-5}));
  EXPECT_EQ(attention(start, x, x).shape(), start.shape());
}

TEST(Layers, HaveRightGradientsInAChain) {
  Sequential model(ResBlock(2, 4, {.groups = 2}), AttentionBlock(4, {.head_dim = 2, .groups = 2}),
                   Flatten(2), Snake(4, {.beta = true}),
                   weight_norm(ConvTranspose1d(4, 2, 3, {.stride = 2, .padding = "causal"})),
                   spectral_norm(Conv1d(2, 2, 2, {.padding = "same"})));
  model.to(float64);
  model.eval();
  const Tensor x = randn({1, 2, 2, 2}, {.dtype = float64});
  const GradcheckResult check = gradcheck([&] { return model(x); }, model.parameters());
  EXPECT_TRUE(check.ok) << check.message;
}

TEST(Init, DrawsAtTheRightScale) {
  const Tensor weight = empty({50, 20, 10});
  const auto deviation = [](const Tensor& x) { return std::sqrt(x.square().mean().item()); };
  EXPECT_NEAR(deviation(init::kaiming_normal_(weight)), std::sqrt(2.0 / 200), 0.003);
  EXPECT_NEAR(
      deviation(init::kaiming_uniform_(weight, {.negative_slope = 1, .mode = init::Fan::out})),
      std::sqrt(1.0 / 500), 0.001);
  EXPECT_NEAR(deviation(init::xavier_normal_(weight, 2)), 2 * std::sqrt(2.0 / 700), 0.003);
  EXPECT_NEAR(deviation(init::xavier_uniform_(weight)), std::sqrt(2.0 / 700), 0.001);
  EXPECT_NEAR(amax(Conv1d(20, 50, 5).weight.abs()).item(), 0.1, 0.001);
  EXPECT_ERROR(init::xavier_normal_(empty({3})), "xavier_normal_", "(3)");
}

TEST(Init, MakesWideAndTallWeightsOrthogonal) {
  const Tensor wide = init::orthogonal_(Conv1d(2, 3, 4).weight, 2).flatten(1);
  const Tensor tall = init::orthogonal_(empty({7, 3}));
  EXPECT_TRUE(allclose(matmul(wide, wide.transpose(0, 1)), 4 * eye(3), {.atol = 1e-5}));
  EXPECT_TRUE(allclose(matmul(tall.transpose(0, 1), tall), eye(3), {.atol = 1e-5}));
}

}  // namespace
}  // namespace tapegrad::nn
