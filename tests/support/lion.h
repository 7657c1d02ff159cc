#pragma once

#include "tapegrad/autograd/ops.h"
#include "tapegrad/optim/optimizer.h"

namespace tapegrad::test {

/// Lion (Chen et al. 2023), as a user would write it.
struct LionRule : optim::Rule {
  explicit LionRule(double lr) : Rule("Lion", lr) {}

  StateDict initial_state(const Tensor& weight) const override {
    return {{"momentum", zeros_like(weight)}};
  }

  void update(optim::ParameterStep& step) const override {
    Tensor& momentum = step.state.at("momentum");
    const Tensor blend = lerp(step.gradient, momentum, beta1);
    const Tensor sign = where(blend == 0, 0, blend / blend.abs());
    step.weight.sub_(step.lr * (sign + weight_decay * step.weight));
    momentum = lerp(step.gradient, momentum, beta2);
  }

  SavedOptions saved_options() override {
    return {{"beta1", &beta1}, {"beta2", &beta2}, {"weight_decay", &weight_decay}};
  }

  double beta1 = 0.9;
  double beta2 = 0.99;
  double weight_decay = 0;
};

struct Lion : optim::Optimizer {
  Lion(const std::vector<Tensor>& parameters, double lr, const optim::StepOptions& step = {})
      : Optimizer(parameters, LionRule(lr), step) {}
};

}  // namespace tapegrad::test
