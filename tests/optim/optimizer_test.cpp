#include "tapegrad/optim/optimizer.h"

#include <cmath>

#include "support/errors.h"
#include "support/scratch.h"
#include "support/values.h"
#include "support/warnings.h"
#include "tapegrad/autograd/files.h"
#include "tapegrad/autograd/ops.h"
#include "tapegrad/autograd/tape.h"
#include "tapegrad/nn/layers.h"

namespace tapegrad::optim {
namespace {

using test::has_values;

Tensor leaf(double value) { return tensor({value}).requires_grad_(); }

void step_on(Optimizer& optimizer, const std::function<Tensor()>& loss) {
  Tape tape;
  tape.backward(optimizer.scale_loss(sum(loss())));
  optimizer.step();
  optimizer.zero_grad();
}

/// Where three steps on the loss w^2 take w = 1.
template <class Kind, class Options>
Tensor after_three_steps(const Options& options) {
  Tensor w = leaf(1);
  Kind optimizer({w}, options);
  for (int step = 0; step < 3; ++step) step_on(optimizer, [&] { return w * w; });
  return w;
}

// The expected values are PyTorch's.
TEST(Optimizers, FollowPyTorch) {
  const auto sgd = after_three_steps<SGD, SGDOptions>;
  EXPECT_TRUE(has_values(sgd({.lr = 0.1, .dampening = 0.5}), {0.512}));
  EXPECT_TRUE(has_values(sgd({.lr = 0.1, .momentum = 0.9, .dampening = 0.5}), {0.252}));
  EXPECT_TRUE(has_values(sgd({.lr = 0.1, .momentum = 0.9, .weight_decay = 0.1, .nesterov = true}),
                         {-0.1404684}));
  EXPECT_TRUE(has_values(
      after_three_steps<Adam>(AdamOptions{.lr = 0.1, .eps = 1, .weight_decay = 0.5}), {0.7886287}));
  EXPECT_TRUE(has_values(after_three_steps<AdamW>(AdamWOptions{.lr = 0.1}), {0.6989112}));
}

TEST(Optimizers, ATiedWeightIsSteppedOnce) {
  const Tensor w = leaf(1);
  const auto loss = [&] { return (2 * w) + (3 * w); };
  SGD sgd({w, w}, {.lr = 0.1});
  step_on(sgd, loss);
  EXPECT_TRUE(has_values(w, {0.5}));
  EXPECT_TRUE(has_values(sgd.grad_norm(), {5}));

  w.fill_(1);
  Adam adam({w, w}, {.lr = 0.1});
  step_on(adam, loss);
  EXPECT_TRUE(has_values(w, {0.9}));
}

TEST(Optimizers, AStepInvalidatesSavedWeights) {
  const Tensor w = leaf(3);
  SGD optimizer({w}, {.lr = 0.5});
  Tape tape;
  const Tensor y = w * leaf(2);
  w.set_grad(ones({1}));
  optimizer.step();
  EXPECT_TRUE(has_values(w, {2.5}));
  EXPECT_ERROR(tape.backward(y), "written since");
}

TEST(Optimizers, AMomentReachesExactlyZero) {
  // A first moment of 1e-36 is where a gradient of 1 has decayed to after about 765 steps.
  const Tensor w = zeros({100'000}).requires_grad_();
  Adam optimizer({w});
  w.set_grad(full_like(w, 1e-35));
  optimizer.step();
  const Tensor moment = optimizer.state_dict().at("first_moment.0");
  EXPECT_GT(moment.to_vector().back(), 0);
  w.set_grad(zeros_like(w));
  for (int step = 0; step < 50; ++step) optimizer.step();
  EXPECT_EQ(moment.to_vector(), std::vector<float>(100'000));
}

TEST(Optimizers, GroupsHaveTheirOwnOptionsAndRates) {
  const Tensor a = leaf(1);
  const Tensor b = leaf(1);
  SGD optimizer({a}, {.lr = 0.1});
  optimizer.add_param_group({b}, {.lr = 0.2, .weight_decay = 1});
  EXPECT_ERROR(optimizer.add_param_group({leaf(0), a}, {}), "already in group 0");
  EXPECT_EQ(optimizer.parameters().size(), 2U);

  optimizer.scale_lr(3);
  optimizer.scale_lr(0.5);
  step_on(optimizer, [&] { return a + b; });
  EXPECT_TRUE(has_values(cat({a, b}), {0.95, 0.8}));
  optimizer.set_lr(1, 0);
  step_on(optimizer, [&] { return a + b; });
  EXPECT_TRUE(has_values(cat({a, b}), {0.9, 0.8}));
  EXPECT_ERROR(optimizer.set_lr(2, 0.1), "no group 2");
}

TEST(Optimizers, WarnOnceByNameAndLeaveAnIdleParameterAlone) {
  nn::Sequential model(nn::Linear(1, 1), nn::Linear(1, 1), nn::Linear(1, 1));
  model[2].requires_grad_(false);
  const Tensor idle = model.parameters()[3].fill_(1);
  AdamW optimizer(model.parameters(), {.lr = 0.1, .weight_decay = 0.5});
  optimizer.add_param_group({ones({2})}, {});
  test::Warnings warnings;
  for (int step = 0; step < 3; ++step) step_on(optimizer, [&] { return model[0](ones({1})); });
  EXPECT_EQ(warnings.count("1.weight"), 1);
  EXPECT_EQ(warnings.count("1.bias"), 1);
  EXPECT_EQ(warnings.count("requires_grad_()"), 1);
  EXPECT_EQ(warnings.count(), 3);
  EXPECT_TRUE(has_values(idle, {1}));

  // Its bias correction starts with its own first step, which therefore has the full size.
  step_on(optimizer, [&] { return idle * 7; });
  EXPECT_TRUE(has_values(idle, {0.85}));
}

TEST(Optimizers, FollowAParameterToAnotherDtypeAndKeepItsOrder) {
  nn::Conv2d conv(2, 3, 2, {.bias = false});
  Adam optimizer(conv.parameters(), {.lr = 0.5});
  const Tensor signs = where(rand(conv.weight.shape()) < 0.5, ones({1}), -1);
  const Tensor expected = (conv.weight - signs).to(float64);
  step_on(optimizer, [&] { return conv.weight * signs; });
  conv.to(float64);
  step_on(optimizer, [&] { return conv.weight * signs.to(float64); });
  EXPECT_TRUE(allclose(conv.weight, expected, {.atol = 1e-6}));
}

TEST(Optimizers, RefuseBadArguments) {
  const Tensor w = leaf(1);
  EXPECT_ERROR(SGD(std::vector<Tensor>()), "SGD", "empty");
  EXPECT_ERROR(SGD({w, Tensor()}), "parameter 1", "undefined");
  EXPECT_ERROR(SGD({ones({4}).slice(0, 0, 4, 2)}), "strided view");
  EXPECT_ERROR(SGD({w}, {.lr = -1}), "lr", "-1");
  EXPECT_ERROR(SGD({w}, {.nesterov = true}), "nesterov", "momentum");
  EXPECT_ERROR(Adam({w}, {.betas = {0.9, 1}}), "Adam", "betas");
  EXPECT_ERROR(AdamW({w}, {.eps = NAN}), "AdamW", "eps");
  EXPECT_ERROR(AdamW({w}, {}, {.max_grad_norm = -1}), "max_grad_norm");
  EXPECT_ERROR(AdamW({w}).set_lr(NAN), "lr", "nan");
  EXPECT_ERROR(AdamW({w}).average(w), "StepOptions::ema");
  const Tensor half = ones({1}, {.dtype = float16}).requires_grad_();
  half.set_grad(half);
  EXPECT_ERROR(SGD({half}).step(), "float16", "float32");
  const Tape tape;
  EXPECT_ERROR(SGD({w * 2}), "leaf");
}

TEST(OptimizerState, OptionsMomentsAndStepsComeBack) {
  const test::Scratch scratch;
  const Tensor w = leaf(1);
  const auto loss = [&] { return w * w; };
  AdamW first({w}, {.lr = 0.1, .betas = {0.8, 0.9}, .weight_decay = 0.1});
  step_on(first, loss);
  EXPECT_TRUE(has_values(w, {0.89}));
  step_on(first, loss);
  EXPECT_TRUE(has_values(w, {0.781610}));
  save(scratch / "state.h5", first.state_dict());

  AdamW second({w});
  second.load_state_dict(load(scratch / "state.h5"));
  step_on(second, loss);
  EXPECT_TRUE(has_values(w, {0.675250}));
  EXPECT_EQ(second.steps(), 3);
}

TEST(OptimizerState, AResumedRunEndsOnTheSameBits) {
  const nn::Linear model(3, 2);
  const LossScalingOptions scaling{.growth_interval = 3};
  SGD optimizer(model.parameters(), {.lr = 0.1, .momentum = 0.9, .dampening = 0.2},
                {.max_grad_norm = 0.5,
                 .ema = EmaOptions{.warmup = EmaWarmup::power},
                 .loss_scaling = scaling});
  optimizer.scale_lr(0.5);
  const auto run = [](Optimizer& which, const nn::Linear& layer) {
    for (int step = 0; step < 2; ++step) step_on(which, [&] { return layer(ones({3})).square(); });
  };
  run(optimizer, model);

  const nn::Linear twin = clone(model);
  SGD resumed(twin.parameters(), {}, {.loss_scaling = scaling});
  resumed.load_state_dict(optimizer.state_dict());
  run(optimizer, model);
  run(resumed, twin);
  EXPECT_TRUE(equal(twin.weight, model.weight));
  const StateDict state = resumed.state_dict();
  EXPECT_TRUE(state.contains("ema.weight"));
  for (const auto& [name, values] : optimizer.state_dict()) {
    EXPECT_TRUE(equal(state.at(name), values)) << name;
  }
}

TEST(OptimizerState, ABadStateIsNamedAndChangesNothing) {
  const Tensor w = leaf(1);
  const StateDict good = AdamW({w}, {.lr = 0.5}).state_dict();
  AdamW optimizer({w});
  const auto load_with = [&](const char* key, const Tensor& value) {
    StateDict state = good;
    state[key] = value;
    optimizer.load_state_dict(state);
  };
  EXPECT_ERROR(load_with("first_moment.0", ones({2})), "first_moment.0", "(2)");
  EXPECT_ERROR(load_with("group.0.beta2", tensor(1)), "betas");
  EXPECT_ERROR(load_with("step", tensor(NAN)), "step", "nan");
  EXPECT_ERROR(load_with("group.1.lr", tensor(1)), "unexpected: group.1.lr");
  EXPECT_ERROR(optimizer.load_state_dict(SGD({w}).state_dict()), "another kind");
  EXPECT_ERROR(optimizer.load_state_dict({}), "has no kind");
  EXPECT_EQ(optimizer.lr(), 1e-3);
}

TEST(Optimizer, GivesAGradientNormThatLaterStepsLeaveAlone) {
  const Tensor w = zeros({1}).requires_grad_();
  SGD optimizer({w});
  std::vector<Tensor> norms;
  for (const double size : {1, 2}) {
    w.set_grad(full({1}, size));
    optimizer.step();
    norms.push_back(optimizer.grad_norm());
  }
  EXPECT_TRUE(has_values(stack(norms), {1, 2}));
}

}  // namespace
}  // namespace tapegrad::optim
