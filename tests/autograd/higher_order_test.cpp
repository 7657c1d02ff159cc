// Each op's second order is checked from its description, in ops/every_op_test.cpp.

#include "support/errors.h"
#include "support/values.h"
#include "tapegrad/autograd/checkpoint.h"
#include "tapegrad/autograd/detect_nan.h"
#include "tapegrad/autograd/gradcheck.h"
#include "tapegrad/autograd/ops.h"
#include "tapegrad/autograd/record.h"
#include "tapegrad/autograd/tape.h"

namespace tapegrad::test {
namespace {

const GradOptions recorded = {.create_graph = true};

Tensor precise_leaf(const Shape& shape) {
  return randn(shape, {.dtype = float64}).requires_grad_();
}

Tensor own_cube(const Tensor& x, Tangent tangent) {
  const auto backward = [x = save(x)](const Array& dy, Gradients& dx) {
    dx.pass(0, (3 * Tensor(*x).square() * Tensor(dy)).array());
  };
  return record("cube", x.detach().pow(3).array(), {x}, backward, std::move(tangent));
}

TEST(HigherOrder, APenaltyOnAGradientReachesTheWeights) {
  const Tensor w = leaf({1, 2});
  const Tensor x = leaf({1, 1});
  Tape tape;
  const Tensor y = sum(w * x);
  const Tensor slope = tape.grad(y, {x}, recorded)[0];
  EXPECT_FALSE(w.grad().defined());
  tape.backward(y + sum(square(slope)));
  EXPECT_TRUE(has_values(w.grad(), {3, 5}));
  EXPECT_TRUE(has_values(x.grad(), {1, 2}));
}

TEST(HigherOrder, GoesOnToAnyOrder) {
  const Tensor x = leaf({2});
  Tape tape;
  Tensor y = x * x * x.square();
  for (const double derivative : {32, 48, 48, 24, 0, 0}) {
    y = tape.grad(y, {x}, recorded)[0];
    EXPECT_TRUE(has_values(y, {derivative}));
  }
}

TEST(HigherOrder, TheThirdOrderOfFusedOpsMatchesFiniteDifferences) {
  const Tensor x = precise_leaf({1, 2, 3});
  const Tensor w = precise_leaf({2, 2, 2});
  const auto function = [&] {
    const Tensor h = normalize(layer_norm(silu(conv1d(x, w, {}, {.padding = 1}))));
    return scaled_dot_product_attention(h, h, h).split(3, 2)[0];
  };
  EXPECT_EQ(gradcheck(function, {x, w}, {.order = 3}).message, "");
}

TEST(HigherOrder, RecordingAGradientChangesNoneOfItsBits) {
  const Tensor x = randn({2, 16, 8, 8}).requires_grad_();
  const Tensor w = randn({16, 16, 3, 3}).requires_grad_();
  Tape tape;
  const Tensor y = group_norm(conv2d(x, w), {}, {}, {.groups = 4, .silu = true}).sum();
  const std::vector<Tensor> with = tape.grad(y, {x, w}, recorded);
  const std::vector<Tensor> without = tape.grad(y, {x, w});
  EXPECT_VALUES(with[0], without[0]);
  EXPECT_VALUES(with[1], without[1]);
}

TEST(HigherOrder, AGradientByTheIncomingOneGivesAForwardDerivative) {
  const Tensor x = leaf({1, 2});
  const Tensor dy = leaf({0, 0});
  Tape tape;
  const Tensor dx =
      tape.grad(cumsum(x.square(), 0), {x}, {.gradient = dy, .create_graph = true})[0];
  EXPECT_TRUE(has_values(tape.grad(dx, {dy}, {.gradient = tensor({1, 10})})[0], {2, 42}));
}

TEST(HigherOrder, AnInnerStepOfDescentCanBeDifferentiated) {
  const Tensor w = leaf({3});
  Tape tape;
  const Tensor adapted = w - (0.25 * tape.grad(w.square(), {w}, recorded)[0]);
  tape.backward(adapted.square());
  EXPECT_TRUE(has_values(w.grad(), {1.5}));
}

TEST(HigherOrder, ALeafWithoutASecondDerivativeGetsZeros) {
  const Tensor x = leaf({1, -1});
  const Tensor w = leaf({2, 3});
  const Tensor bias = leaf({1, 1});
  const DetectNan watchful;
  Tape tape;
  tape.backward(tape.grad(relu((w * x) + bias).sum(), {x}, recorded)[0].square().sum());
  EXPECT_TRUE(has_values(w.grad(), {4, 0}));
  EXPECT_TRUE(has_values(bias.grad(), {0, 0}));
}

TEST(HigherOrder, APenaltyOnANormIsFiniteWhereTheGradientIsZero) {
  const Tensor x = leaf({0, 0});
  Tape tape;
  tape.backward((norm(tape.grad(x.square().sum() + norm(x), {x}, recorded)[0]) - 1).square());
  EXPECT_TRUE(has_values(x.grad(), {0, 0}));
}

TEST(HigherOrder, GradientsShareNoMemory) {
  const Tensor x = leaf({1, 2});
  const Tensor dy = tensor({3, 4});
  Tape tape;
  tape.grad(x + 1, {x}, {.gradient = dy, .create_graph = true})[0].detach().zero_();
  EXPECT_TRUE(has_values(dy, {3, 4}));
  EXPECT_TRUE(tape.grad(x.sum(), {x}, recorded)[0].is_contiguous());
}

TEST(HigherOrder, PassesThroughACheckpointWithTheSameDropout) {
  const Tensor x = precise_leaf({2, 3});
  const Tensor w = precise_leaf({3, 3});
  const auto block = [&](const Tensor& h) { return tanh(dropout(softmax(linear(h, w), 1), 0.3)); };
  EXPECT_EQ(gradcheck([&] { return checkpoint(block, x * 2); }, {x, w}, {.order = 2}).message, "");
}

TEST(HigherOrder, AnOpWithoutATangentNamesItselfAndLeavesTheTapeUsable) {
  const Tensor x = leaf({2});
  Tape tape;
  const Tensor y = own_cube(x, {}) * 2;
  EXPECT_ERROR(tape.grad(y, {x}, recorded), "cube has no double backward", "Tangent");
  EXPECT_TRUE(has_values(tape.grad(y, {x})[0], {24}));
}

TEST(HigherOrder, GradcheckFindsAWrongTangent) {
  const Tensor x = precise_leaf({3});
  const auto check = [&](double factor, int order) {
    const auto tangent = [=](Inputs at, Inputs v) { return factor * at[0].square() * v[0]; };
    return gradcheck([&] { return own_cube(x, tangent); }, {x}, {.order = order});
  };
  EXPECT_EQ(check(3, 3).message, "");
  EXPECT_TRUE(check(2, 1).ok);
  EXPECT_TRUE(check(2, 2).message.starts_with("gradcheck: order 2, input 0"));
  EXPECT_ERROR(check(3, 0), "order must be at least 1");
}

TEST(HigherOrder, WhatWouldBeSilentlyWrongIsAnError) {
  const Tensor x = leaf({2});
  const Tensor w = leaf({3});
  Tape tape;
  const Tensor y = (w * x).square();
  {
    const NoGrad paused;
    EXPECT_ERROR(tape.grad(y, {x}, recorded), "create_graph needs this tape to be recording");
  }
  const Tensor slope = tape.grad(y, {x}, recorded)[0];
  w.detach().add_(1);
  EXPECT_ERROR(tape.backward(slope), "mul's gradient", "has been written since");
}

TEST(ValueAndGrad, IsRecordedOnATapeAndPlainWithoutOne) {
  const Tensor w = leaf({1, 2});
  const Tensor x = tensor({1, 3});
  const auto function = [&](const Tensor& at) { return w * at.square(); };
  const ValueAndGrad plain = value_and_grad(function, x);
  EXPECT_TRUE(has_values(plain.value, {1, 18}));
  EXPECT_TRUE(has_values(plain.grad, {2, 12}));
  Tape tape;
  {
    const NoGrad paused;
    EXPECT_FALSE(value_and_grad(function, x * w).grad.requires_grad());
  }
  const auto [value, slope] = value_and_grad(function, x);
  tape.backward((value + slope).sum());
  EXPECT_TRUE(has_values(w.grad(), {3, 15}));
  EXPECT_FALSE(x.requires_grad());
}

TEST(ValueAndGrad, NestsBesideAValueThatNoBackwardCanPass) {
  const Tensor w = leaf({2});
  Tape tape;
  const Tensor c = tape.grad(w.square(), {w})[0] * w;
  const auto energy = [&](const Tensor& at) { return (at * c).square(); };
  const auto force = [&](const Tensor& at) { return value_and_grad(energy, at).grad; };
  EXPECT_TRUE(has_values(value_and_grad(force, tensor({1})).grad, {128}));
}

TEST(ValueAndGrad, CountsOnlyTheArgumentButLetsALossReachBehindIt) {
  const Tensor w = leaf({3});
  Tape tape;
  const Tensor x = 2 * w;
  const Tensor slope = value_and_grad([&](const Tensor& at) { return at * at * x; }, x).grad;
  EXPECT_TRUE(has_values(slope, {72}));
  tape.backward(slope);
  EXPECT_TRUE(has_values(w.grad(), {48}));
  EXPECT_ERROR(value_and_grad([&](const Tensor&) { return x * x; }, x), "captured copy");
  EXPECT_ERROR(value_and_grad(std::identity(), arange(2)), "x must hold floats");
}

}  // namespace
}  // namespace tapegrad::test
