#include <cmath>

#include "support/errors.h"
#include "support/lion.h"
#include "support/scratch.h"
#include "support/values.h"
#include "tapegrad/autograd/files.h"
#include "tapegrad/autograd/tape.h"
#include "tapegrad/nn/layers.h"

namespace tapegrad::optim {
namespace {

using test::has_values;
using test::Lion;
using test::LionRule;

void take_steps(Optimizer& optimizer, const nn::Layer& model, int count) {
  for (int step = 0; step < count; ++step) {
    Tape tape;
    tape.backward(optimizer.scale_loss(sum(model(ones({3})).square())));
    optimizer.step();
    optimizer.zero_grad();
  }
}

StateDict snapshot(const StateDict& state) {
  StateDict copy;
  for (const auto& [name, values] : state) copy[name] = values.clone();
  return copy;
}

std::vector<std::string> names_in(const StateDict& state, std::string_view ending = "") {
  std::vector<std::string> names;
  for (const auto& [name, values] : state) {
    if (name.ends_with(ending)) names.push_back(name);
  }
  return names;
}

void expect_same(const StateDict& got, const StateDict& wanted) {
  ASSERT_EQ(names_in(got), names_in(wanted));
  for (const auto& [name, values] : wanted) EXPECT_TRUE(equal(got.at(name), values)) << name;
}

/// A rule without state, made from a function.
struct PlainRule : Rule {
  PlainRule(const char* name, std::function<void(ParameterStep&)> function)
      : Rule(name, 1), function(std::move(function)) {}
  void update(ParameterStep& step) const override { function(step); }

  std::function<void(ParameterStep&)> function;
};

TEST(UsersRule, StepsAsItsPaperSays) {
  const Tensor w = test::leaf({1, 1, 1});
  LionRule rule(0.1);
  rule.weight_decay = 0.5;
  Optimizer optimizer({w}, rule);
  w.set_grad(tensor({100, -2, 0}));
  optimizer.step();
  EXPECT_TRUE(has_values(w, {0.85, 1.05, 0.95}));
  // The first momentum, 1, outweighs its gradient, and the second, -0.02, does not.
  w.set_grad(tensor({-1, 1, 0}));
  optimizer.set_lr(0.2);
  optimizer.step();
  EXPECT_TRUE(has_values(w, {0.565, 0.745, 0.855}));
  EXPECT_TRUE(has_values(optimizer.state_dict().at("momentum.0"), {0.98, -0.0098, 0}));
}

TEST(UsersRule, GetsClippedGradientsWithoutTheLossScaleAndIsAveraged) {
  const Tensor w = test::leaf({0, 0});
  Lion optimizer({w}, 1,
                 {.max_grad_norm = 1,
                  .ema = EmaOptions{.decay = 0.75, .warmup = EmaWarmup::none},
                  .loss_scaling = LossScalingOptions{}});
  Tape tape;
  tape.backward(optimizer.scale_loss(sum(w * tensor({3, -4}))));
  optimizer.step();
  EXPECT_TRUE(has_values(optimizer.grad_norm(), {5}));
  EXPECT_TRUE(has_values(optimizer.state_dict().at("momentum.0"), {0.006, -0.008}));
  EXPECT_TRUE(has_values(optimizer.average(w), {-0.25, 0.25}));
}

TEST(UsersRule, ResumesFromAFileToTheSameBitsWithItsOptions) {
  const test::Scratch scratch;
  const nn::Linear model(3, 2);
  LionRule rule(0.1);
  rule.beta2 = 0.5;
  Optimizer optimizer(model.parameters(), rule, {.max_grad_norm = 0.5, .ema = EmaOptions{}});
  take_steps(optimizer, model, 2);
  save(scratch / "state.h5", optimizer.state_dict());

  const nn::Linear twin = clone(model);
  Lion resumed(twin.parameters(), 7);
  resumed.load_state_dict(load(scratch / "state.h5"));
  take_steps(optimizer, model, 2);
  take_steps(resumed, twin, 2);
  expect_same(twin.state_dict(), model.state_dict());
  expect_same(resumed.state_dict(), optimizer.state_dict());
}

TEST(UsersRule, KeepsItsOptionsAfterAFailedLoadAndRefusesAnotherRulesState) {
  const Tensor w = test::leaf({1});
  Lion optimizer({w}, 0.1);
  StateDict state = snapshot(optimizer.state_dict());
  state["group.0.beta1"] = tensor(0.5);
  state["momentum.0"] = ones({2});
  EXPECT_ERROR(optimizer.load_state_dict(state), "Lion", "momentum.0", "(2)");
  EXPECT_EQ(optimizer.state_dict().at("group.0.beta1").item(), 0.9);

  EXPECT_ERROR(optimizer.load_state_dict(SGD({w}).state_dict()), "Lion", "another kind");
  const Optimizer one({w}, PlainRule("One", {}));
  EXPECT_ERROR(Optimizer({w}, PlainRule("Two", {})).load_state_dict(one.state_dict()),
               "another kind");
}

TEST(UsersRule, IsToldOfItsMistakes) {
  const Tensor w = test::leaf({1, 2});
  w.set_grad(ones({2}));
  const auto step_by = [&](const std::function<void(ParameterStep&)>& update) {
    Optimizer({w}, PlainRule("Mine", update)).step();
  };
  EXPECT_ERROR(step_by([](ParameterStep& step) { step.weight = sum(step.weight); }), "Mine",
               "the weight (2)", "()");
  EXPECT_ERROR(step_by([](ParameterStep& step) { step.state["typo"] = step.gradient; }), "Mine",
               "typo");
  EXPECT_TRUE(has_values(w, {1, 2}));

  struct Clashing : LionRule {
    using LionRule::LionRule;
    StateDict initial_state(const Tensor& weight) const override { return {{"steps", weight}}; }
  };
  EXPECT_ERROR(Optimizer({w}, Clashing(1)).state_dict(), "steps.0", "another name");
}

TEST(UsersRule, MayBuildOnAdamW) {
  struct Wrapped : Rule {
    Wrapped() : Rule("Wrapped", 0.25) {}
    StateDict initial_state(const Tensor& weight) const override {
      return inner.initial_state(weight);
    }
    void update(ParameterStep& step) const override { inner.update(step); }

    AdamWRule inner;
  };
  const nn::Linear model(3, 2);
  const nn::Linear twin = clone(model);
  const StepOptions options{.max_grad_norm = 0.1, .ema = EmaOptions{}};
  AdamW fused(model.parameters(), {.lr = 0.25}, options);
  Optimizer wrapped(twin.parameters(), Wrapped(), options);
  take_steps(fused, model, 3);
  take_steps(wrapped, twin, 3);
  expect_same(twin.state_dict(), model.state_dict());
  expect_same(wrapped.averaged(twin), fused.averaged(model));
}

TEST(MixedRules, ShareOneNormAndOneDecisionToSkip) {
  const Tensor a = test::leaf({0});
  const Tensor b = test::leaf({0});
  Optimizer optimizer({a}, LionRule(1), {.max_grad_norm = 1, .ema = EmaOptions{}});
  optimizer.add_param_group({b}, SGDRule({.lr = 2, .momentum = 0.5}));
  EXPECT_EQ(optimizer.group_count(), 2U);
  const auto step_along = [&](double for_a, double for_b) {
    a.set_grad(tensor({for_a}));
    b.set_grad(tensor({for_b}));
    optimizer.step();
  };
  step_along(3, 4);
  EXPECT_TRUE(has_values(optimizer.state_dict().at("momentum.0"), {0.006}));

  StateDict before = snapshot(optimizer.state_dict());
  before.at("good_steps").zero_();
  step_along(NAN, 1);
  step_along(1, INFINITY);
  EXPECT_TRUE(optimizer.skipped());
  EXPECT_TRUE(has_values(cat({a, b}), {-1, -1.6}));
  expect_same(optimizer.state_dict(), before);
}

TEST(MixedRules, LoadOnlyAStateWithTheSameRuleInEachGroup) {
  const Tensor a = test::leaf({0});
  const Tensor b = test::leaf({0});
  const auto with_second = [&](const auto& rule) {
    Optimizer optimizer({a}, AdamWRule());
    optimizer.add_param_group({b}, rule);
    return optimizer;
  };
  Optimizer mixed = with_second(AdamRule());
  mixed.load_state_dict(with_second(AdamRule({.lr = 0.5})).state_dict());
  EXPECT_EQ(mixed.lr(1), 0.5);
  Optimizer uniform = with_second(AdamWRule());
  EXPECT_ERROR(mixed.load_state_dict(uniform.state_dict()), "group 1", "another kind");
  EXPECT_ERROR(uniform.load_state_dict(mixed.state_dict()), "group 1", "another kind");
}

TEST(BuiltInRules, KeepTheKeysAndKindsOfStoredStates) {
  const Tensor w = test::leaf({0});
  AdamW optimizer({w});
  EXPECT_EQ(names_in(optimizer.state_dict()),
            (std::vector<std::string>{"first_moment.0", "good_steps", "group.0.base_lr",
                                      "group.0.beta2", "group.0.dampening", "group.0.eps",
                                      "group.0.lr", "group.0.momentum", "group.0.nesterov",
                                      "group.0.weight_decay", "kind", "loss_scale", "max_grad_norm",
                                      "second_moment.0", "step", "steps.0"}));
  optimizer.add_param_group({test::leaf({0})}, {});
  EXPECT_EQ(names_in(optimizer.state_dict(), "kind").size(), 1U);
  EXPECT_EQ(Ema({w}).state_dict().at("kind").item(), 0);
  EXPECT_EQ(SGD({w}).state_dict().at("kind").item(), 1);
  EXPECT_EQ(Adam({w}).state_dict().at("kind").item(), 2);
  EXPECT_EQ(optimizer.state_dict().at("kind").item(), 3);
}

const std::vector<std::string> only_a_count = {"steps.bias"};

TEST(FrozenParameter, HasNoStateUntilItIsUnfrozenAndThenKeepsIt) {
  const nn::Linear model(3, 1);
  model.bias.requires_grad_(false);
  AdamW optimizer(model.parameters(), {.lr = 0.5, .weight_decay = 0},
                  {.ema = EmaOptions{.decay = 0.5, .warmup = EmaWarmup::none}});
  take_steps(optimizer, model, 2);
  EXPECT_EQ(names_in(optimizer.state_dict(), ".bias"), only_a_count);
  model.bias.fill_(100);
  EXPECT_TRUE(has_values(optimizer.averaged(model).at("bias"), {100}));

  model.bias.requires_grad_();
  take_steps(optimizer, model, 1);
  EXPECT_TRUE(has_values(model.bias, {99.5}));
  EXPECT_TRUE(has_values(optimizer.average(model.bias), {99.75}));

  model.bias.requires_grad_(false);
  take_steps(optimizer, model, 1);
  AdamW resumed(model.parameters());
  resumed.load_state_dict(optimizer.state_dict());
  EXPECT_EQ(names_in(resumed.state_dict(), ".bias").size(), 4U);
  expect_same(resumed.state_dict(), optimizer.state_dict());
}

TEST(FrozenParameter, LoadsAStateWithOrWithoutEntriesForIt) {
  const nn::Linear model(3, 1);
  const StepOptions options{.ema = EmaOptions{}};
  const StateDict with_entries = AdamW(model.parameters(), {}, options).state_dict();
  model.bias.requires_grad_(false);
  AdamW frozen(model.parameters());
  frozen.load_state_dict(with_entries);
  EXPECT_EQ(names_in(frozen.state_dict(), ".bias"), only_a_count);

  StateDict with_average = frozen.state_dict();
  with_average["ema.bias"] = frozen.averaged(model).at("bias");
  frozen.load_state_dict(with_average);

  model.bias.requires_grad_();
  AdamW unfrozen(model.parameters(), {}, options);
  take_steps(unfrozen, model, 1);
  unfrozen.load_state_dict(with_average);
  EXPECT_EQ(names_in(unfrozen.state_dict(), ".bias"), only_a_count);

  take_steps(unfrozen, model, 1);
  StateDict damaged = unfrozen.state_dict();
  damaged.erase("first_moment.bias");
  EXPECT_ERROR(frozen.load_state_dict(damaged), "missing: first_moment.bias");
}

}  // namespace
}  // namespace tapegrad::optim
