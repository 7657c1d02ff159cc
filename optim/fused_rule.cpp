#include "optim/fused_rule.h"

#include "optim/ranges.h"
#include "tapegrad/autograd/ops/arithmetic.h"
#include "tapegrad/kernels/copy.h"

namespace tapegrad::optim {

void fuse(kernels::ParameterUpdate& update, const kernels::UpdateRule& rule, const Array& gradient,
          const StateDict& state) {
  const auto moment = [&](const std::string& name) {
    const auto found = state.find(name);
    return found != state.end() ? found->second.array() : Array();
  };
  update.rule = rule;
  update.gradient = gradient;
  update.first_moment = moment("first_moment");
  update.second_moment = moment("second_moment");
}

void FusedRule::update(ParameterStep& step) const {
  const Array& weight = step.weight.array();
  const Array control = kernels::zeros({kernels::Control::size}, float64, weight.device());
  kernels::fill(control.select(0, kernels::Control::gradient_factor), 1);
  kernels::ParameterUpdate update{.weight = weight,
                                  .lr = step.lr.to(float64).array(),
                                  .steps = (step.count.to(float64) - 1).array()};
  fuse(update, kernel_, kernels::to_order(step.gradient.array(), weight.layout().order()),
       step.state);
  kernels::update_parameters(control, {&update, 1});
}

Rule::SavedOptions FusedRule::saved_options() {
  return {{"momentum", &kernel_.momentum},
          {"beta2", &kernel_.beta2},
          {"eps", &kernel_.eps},
          {"weight_decay", &kernel_.weight_decay},
          {"dampening", &kernel_.dampening},
          {"nesterov", &kernel_.nesterov}};
}

void FusedRule::check_options() const {
  require_at_least(name(), "momentum", kernel_.momentum, 0);
  require_at_least(name(), "beta2", kernel_.beta2, 0);
  require_at_least(name(), "eps", kernel_.eps, 0);
  require_at_least(name(), "weight_decay", kernel_.weight_decay, 0);
  require_at_least(name(), "dampening", kernel_.dampening, 0);
}

}  // namespace tapegrad::optim
