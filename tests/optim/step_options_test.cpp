#include <cmath>

#include "support/errors.h"
#include "support/values.h"
#include "tapegrad/autograd/ops.h"
#include "tapegrad/autograd/tape.h"
#include "tapegrad/nn/layers.h"
#include "tapegrad/optim/clip.h"
#include "tapegrad/optim/lr_schedule.h"
#include "tapegrad/optim/optimizer.h"

namespace tapegrad::optim {
namespace {

using test::has_values;

Tensor with_gradient(const Tensor& gradient) {
  Tensor w = zeros_like(gradient).requires_grad_();
  w.set_grad(gradient);
  return w;
}

TEST(Clipping, FusedAndAloneScaleTheJointNorm) {
  const Tensor a = with_gradient(tensor({3}));
  const Tensor b = with_gradient(full({10'000}, 0.04, {.dtype = float64}));
  SGD optimizer({a, b}, {.lr = 1}, {.max_grad_norm = 1});
  optimizer.step();
  EXPECT_TRUE(has_values(optimizer.grad_norm(), {5}));
  EXPECT_TRUE(has_values(a, {-0.6}));
  EXPECT_TRUE(has_values(b[-1], {-0.008}));

  EXPECT_TRUE(has_values(clip_grad_norm_({a, b, a}, 10), {5}));
  EXPECT_TRUE(has_values(a.grad(), {3}));
  clip_grad_norm_({a, b, a}, 1);
  EXPECT_TRUE(has_values(a.grad(), {0.6}));
  clip_grad_value_({a, b}, 0.5);
  EXPECT_TRUE(has_values(a.grad(), {0.5}));
  EXPECT_ERROR(clip_grad_norm_({a}, 0), "clip_grad_norm_", "max_norm");
}

TEST(Clipping, AHugeButFiniteGradientIsClippedRatherThanSkipped) {
  const Tensor w = with_gradient(full({100}, 1e30));
  SGD optimizer({w}, {.lr = 1}, {.max_grad_norm = 1});
  optimizer.step();
  EXPECT_TRUE(has_values(w[99], {-0.1}));
}

TEST(Skipping, OneBadValueLeavesEverythingAsItWas) {
  for (const double bad : {double{NAN}, double{INFINITY}}) {
    const Tensor a = with_gradient(tensor({1, 2}));
    const Tensor b = with_gradient(tensor({3, 4}));
    AdamW optimizer({a, b}, {}, {.ema = EmaOptions{}});
    optimizer.step();
    EXPECT_FALSE(optimizer.skipped());
    StateDict before;
    for (const auto& [name, values] : optimizer.state_dict()) before[name] = values.clone();
    const Tensor weights = cat({a, b});

    b.set_grad(tensor({3, bad}));
    optimizer.step();
    EXPECT_TRUE(optimizer.skipped());
    EXPECT_EQ(optimizer.steps(), 1);
    EXPECT_TRUE(equal(cat({a, b}), weights));
    for (const auto& [name, values] : optimizer.state_dict()) {
      EXPECT_TRUE(name == "good_steps" || equal(values, before[name])) << name;
    }
  }
}

TEST(LossScaling, IsUndoneAndAdapts) {
  const Tensor w = zeros({1}).requires_grad_();
  SGD optimizer({w}, {.lr = 1},
                {.loss_scaling = LossScalingOptions{.initial_scale = 8, .growth_interval = 2}});
  EXPECT_ERROR(optimizer.step(), "scale_loss");
  const auto scale_after = [&](double slope) {
    optimizer.zero_grad();
    Tape tape;
    tape.backward(optimizer.scale_loss(sum(w * slope)));
    optimizer.step();
    return optimizer.loss_scale();
  };
  EXPECT_EQ(scale_after(3), 8);
  EXPECT_TRUE(has_values(w.grad(), {24}));
  EXPECT_TRUE(has_values(optimizer.grad_norm(), {3}));
  EXPECT_EQ(scale_after(1e38), 4);
  EXPECT_EQ(scale_after(1), 4);
  EXPECT_EQ(scale_after(1), 8);
  EXPECT_TRUE(has_values(w, {-5}));
}

TEST(Ema, WarmsUp) {
  const Tensor w = zeros({1});
  Ema ratio({w});
  Ema none({w}, {.warmup = EmaWarmup::none});
  w.fill_(1);
  for (const double expected : {0.9, 0.981818, 0.995455}) {
    ratio.update();
    none.update();
    EXPECT_TRUE(has_values(ratio.average(w), {expected}));
  }
  EXPECT_TRUE(has_values(none.average(w), {0.002997}));
}

TEST(Ema, MovesForHalfPrecisionWeights) {
  for (const Dtype dtype : {float16, bfloat16}) {
    const Tensor w = ones({1}, {.dtype = dtype});
    Ema ema({w}, {.warmup = EmaWarmup::none});
    w.fill_(1.25);
    for (int update = 0; update < 1000; ++update) ema.update();
    EXPECT_EQ(ema.average(w).dtype(), float32);
    EXPECT_TRUE(has_values(ema.average(w), {1.15808}, 1e-5));
  }
}

TEST(Ema, FusedAveragesTheUpdatedWeightsUnderTheModelsNames) {
  const nn::BatchNorm model(1);
  model.bias.requires_grad_(false);
  SGD optimizer(model.parameters(), {.lr = 1}, {.ema = EmaOptions{.warmup = EmaWarmup::power}});
  model.weight.set_grad(tensor({-1}));
  optimizer.step();
  optimizer.step();
  const StateDict weights = optimizer.averaged(model);
  EXPECT_TRUE(has_values(weights.at("weight"), {2 + std::pow(2, -0.6)}));
  EXPECT_TRUE(has_values(weights.at("bias"), {0}));
  EXPECT_TRUE(has_values(weights.at("running_var"), {1}));
  EXPECT_ERROR(optimizer.averaged(clone(model)), "none of this model's");
}

Tensor first_steps(const LrSchedule& schedule, int count) {
  std::vector<double> shares(count);
  for (int step = 0; step < count; ++step) shares[step] = schedule(step);
  return tensor(shares);
}

TEST(LrSchedules, HaveTheirShapes) {
  EXPECT_TRUE(has_values(first_steps(constant_lr(2), 3), {0.5, 1, 1}));
  EXPECT_TRUE(
      has_values(first_steps(linear_lr(6, {.warmup = 2}), 8), {0.5, 1, 1, 0.75, 0.5, 0.25, 0, 0}));
  EXPECT_TRUE(
      has_values(first_steps(linear_lr(4, {.hold = 0.5, .floor = 0.2}), 5), {1, 1, 1, 0.6, 0.2}));
  EXPECT_TRUE(has_values(first_steps(cosine_lr(3), 5), {1, 0.75, 0.25, 0, 0}));
  EXPECT_TRUE(has_values(first_steps(cosine_lr(2, {.warmup = 4}), 2), {0.25, 0.5}));
  EXPECT_TRUE(has_values(first_steps(step_lr(2, 0.5), 5), {1, 1, 0.5, 0.5, 0.25}));
  EXPECT_TRUE(has_values(first_steps(multi_step_lr({3, 1}), 4), {1, 0.1, 0.1, 0.01}));
  EXPECT_TRUE(has_values(first_steps(exponential_lr(0.5), 3), {1, 0.5, 0.25}));
  EXPECT_ERROR(cosine_lr(0), "cosine_lr", "steps");
  EXPECT_ERROR(linear_lr(5, {.floor = 2}), "linear_lr", "floor");
  EXPECT_ERROR(step_lr(2)(-1), "step_lr", "-1");
}

}  // namespace
}  // namespace tapegrad::optim
