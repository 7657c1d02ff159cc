// The ops and options that the conformance cases leave out.

#include <cmath>

#include "support/values.h"
#include "tapegrad/autograd/checkpoint.h"
#include "tapegrad/autograd/ops.h"
#include "tapegrad/autograd/tape.h"
#include "tapegrad/kernels/copy.h"

namespace tapegrad {
namespace {

using test::integers;

Tensor in_channels_last(const Tensor& x) {
  return Tensor(kernels::to_order(x.array(), channels_last(x.dim())));
}

bool is_channels_last(const Tensor& x) {
  return !x.is_contiguous() && x.array().layout().has_order(channels_last(x.dim()));
}

TEST(Pad, FillsWrapsRepeatsAndCrops) {
  const Tensor x = tensor({1, 2, 3});
  EXPECT_VALUES(pad(x, {1, 2}, PadMode::constant, 9), tensor({9, 1, 2, 3, 9, 9}));
  EXPECT_VALUES(pad(x, {2, 3}, PadMode::circular), tensor({2, 3, 1, 2, 3, 1, 2, 3}));
  EXPECT_VALUES(pad(x, {-1, 4}, PadMode::replicate), tensor({2, 3, 3, 3, 3, 3}));
  EXPECT_VALUES(pad(arange(2), {1, -2}), tensor({0}, integers));
  EXPECT_VALUES(pad(tensor({{1, 2}, {3, 4}}), {1, 0, 0, 1}, PadMode::circular),
                tensor({{2, 1, 2}, {4, 3, 4}, {2, 1, 2}}));
}

TEST(Indexing, SelectsAndGathersAlongADimension) {
  const Tensor x = tensor({{1, 2, 3}, {4, 5, 6}});
  const Tensor index = tensor({2, 0}, integers);
  EXPECT_VALUES(index_select(x, -1, index), tensor({{3, 1}, {6, 4}}));
  EXPECT_VALUES(gather(x, index.unsqueeze(0), 1), tensor({3, 1}, {1, 2}));
}

TEST(Indices, CanBeMadeOneHotRepeatedAndFlipped) {
  const Tensor index = tensor({2, 0}, integers);
  EXPECT_VALUES(one_hot(index, 3), tensor({{0, 0, 1}, {1, 0, 0}}, integers));
  EXPECT_VALUES(repeat_interleave(index, 2, 0), tensor({2, 2, 0, 0}, integers));
  EXPECT_VALUES(flip(index, 0), tensor({0, 2}, integers));
}

TEST(Reductions, FollowTheirOptionsAndKeepIntegers) {
  const Tensor x = tensor({{3, -4}, {0, 0}});
  EXPECT_VALUES(amin(x, 1, true), tensor({-4, 0}, {2, 1}));
  EXPECT_VALUES(var(x, 1, {.correction = 0}), tensor({12.25, 0}));
  EXPECT_VALUES(cumsum(arange(4), 0), tensor({0, 1, 3, 6}, integers));
}

TEST(Maximum, IsTheFirstOfEqualsOrElseNan) {
  EXPECT_VALUES(argmax(tensor({{1, 7, 7}, {1, NAN, 7}}), 1), tensor({1, 1}, integers));
  EXPECT_VALUES(argmax(full({2}, -INFINITY), 0), tensor(0, integers));
  EXPECT_TRUE(std::isnan(amax(tensor({1, NAN, 2})).item()));
}

TEST(Norm, HasGradientZeroAtZero) {
  const Tensor x = tensor({{3, -4}, {0, 0}}).requires_grad_();
  Tape tape;
  const Tensor y = norm(x, 1);
  tape.backward(y.sum());
  EXPECT_VALUES(y, tensor({5, 0}));
  EXPECT_VALUES(x.grad(), tensor({{0.6, -0.8}, {0, 0}}), 1e-6);
}

TEST(Norms, TakeTheirDimensionsFromTheWeight) {
  const Tensor x = tensor({{3, 0}, {4, 2}});
  EXPECT_VALUES(weight_norm(x, tensor({5, 1}, {1, 2})), tensor({{3, 0}, {4, 1}}), 1e-6);
  EXPECT_VALUES(layer_norm(x, ones({2, 2})), layer_norm(x.flatten()).view({2, 2}), 1e-6);
}

TEST(GatedTanh, GatesTheFirstHalfByTheSecond) {
  EXPECT_VALUES(gated_tanh(tensor({0, 100, 1, -1})), tensor({0.380797, -0.761594}), 1e-6);
}

TEST(AveragePool, CanLeaveThePaddingOut) {
  const Tensor x = tensor({2, 4, 6, 8}, {1, 1, 4});
  EXPECT_VALUES(avg_pool1d(x, 2, {.padding = 1}).flatten(), tensor({1, 5, 4}));
  EXPECT_VALUES(avg_pool1d(x, 2, {.padding = 1, .count_include_pad = false}).flatten(),
                tensor({2, 5, 8}));
}

TEST(Resampling, SendsAnInfiniteGradientOnlyToItsSource) {
  const Tensor x = zeros({1, 1, 3}).requires_grad_();
  Tape tape;
  tape.backward(resample1d(x, 3), {.gradient = tensor({1, INFINITY, 2}, {1, 1, 3})});
  EXPECT_VALUES(x.grad().flatten(), tensor({1, INFINITY, 2}));
}

TEST(TimestepEmbedding, TakesTheOptionsOfDiffusers) {
  const Tensor y = timestep_embedding(tensor({2}, integers), 5,
                                      {.max_period = 4, .flip_sin_to_cos = false, .freq_shift = 1});
  EXPECT_VALUES(y[0], tensor({std::sin(2), std::sin(0.5), std::cos(2), std::cos(0.5), 0}), 1e-6);
}

TEST(CrossEntropy, TakesAClassForEachPosition) {
  const Tensor logits = log(tensor({1, 3, 3, 1}, {1, 2, 2}));
  EXPECT_VALUES(cross_entropy(logits, tensor({1, 0}, {1, 2}, integers)), tensor(-std::log(0.75)),
                1e-6);
}

TEST(Losses, AreFloat32ForInputsOfSixteenBits) {
  const Tensor x = tensor({1, 3}, {.dtype = bfloat16}).requires_grad_();
  Tape tape;
  const Tensor loss = mse_loss(x, tensor({0, 1}));
  tape.backward(loss);
  EXPECT_VALUES(loss, tensor(2.5));
  EXPECT_VALUES(x.grad(), tensor({1, 2}, x.options()));
}

TEST(BatchNorm, UpdatesItsStatisticsOnceInACheckpoint) {
  const Tensor x = tensor({1, 4}, {1, 1, 2}).requires_grad_();
  const Tensor mean = zeros({1});
  const Tensor variance = ones({1});
  Tape tape;
  tape.backward(
      checkpoint([&] { return batch_norm(x, {}, {}, mean, variance, {.training = true}); }).sum());
  EXPECT_VALUES(mean, tensor({0.25}), 1e-6);
  EXPECT_VALUES(variance, tensor({1.35}), 1e-6);
}

TEST(Ops, KeepActivationsChannelsLast) {
  const Tensor x = in_channels_last(randn({2, 8, 4, 4}));
  const Tensor line = in_channels_last(randn({2, 8, 6}));
  const Tensor gain = ones({8});
  const std::vector results = {
      cat({zeros({2, 1, 4, 4}), x}, 1),
      cat(x.chunk(2, 1), 0),
      pad(x, {1, 1, 2, 0}, PadMode::reflect),
      pad(x.narrow(2, 0, 1).clone(), {0, 0, 1, 1}),
      flip(x, 3),
      repeat_interleave(line, 2, 2),
      index_select(x, 0, arange(2)),
      where(x > 0, 0, x),
      gated_tanh(line, 1),
      softmax(x, 1),
      snake(line, gain),
      resample1d(line, 9, Interpolation::linear),
      interp2d(x, {3, 5}),
      upsample_nearest_2x(x),
      upsample_bilinear_2x(x),
      downsample_avg_2x(x),
      max_pool2d(x, 2),
      avg_pool1d(line, 2),
      pixel_shuffle(x, 2),
      pixel_unshuffle(x, 2),
      window_partition(x, 2),
      image_normalize(x, {0}, {2}),
      image_from_u8(zeros({1, 2, 2, 3}, {.dtype = uint8})),
      batch_norm(x, gain, {}, {}, {}, {.training = true}),
      weight_norm(line, ones({2, 1, 1})),
      dropout(x, 0.5),
  };
  for (size_t i = 0; i < results.size(); ++i) EXPECT_TRUE(is_channels_last(results[i])) << i;
}

}  // namespace
}  // namespace tapegrad
