#include "tapegrad/optim/adam.h"

#include "optim/ranges.h"
#include "tapegrad/autograd/ops/factories.h"

namespace tapegrad::optim {

AdamRule::AdamRule(const Options& options)
    : AdamRule("Adam", kernels::UpdateRule::Kind::adam, options) {}

AdamRule::AdamRule(std::string name, kernels::UpdateRule::Kind kind, const Options& options)
    : FusedRule(std::move(name), options.lr,
                {.kind = kind,
                 .momentum = options.betas[0],
                 .beta2 = options.betas[1],
                 .eps = options.eps,
                 .weight_decay = options.weight_decay}) {}

StateDict AdamRule::initial_state(const Tensor& weight) const {
  return {{"first_moment", zeros_like(weight)}, {"second_moment", zeros_like(weight)}};
}

void AdamRule::check_options() const {
  require_fraction(name(), "the first of betas", kernel().momentum);
  require_fraction(name(), "the second of betas", kernel().beta2);
  FusedRule::check_options();
}

}  // namespace tapegrad::optim
