#include "tapegrad/optim/sgd.h"

#include "core/check.h"
#include "tapegrad/autograd/ops/factories.h"

namespace tapegrad::optim {

SGDRule::SGDRule(const Options& options)
    : FusedRule("SGD", options.lr,
                {.kind = kernels::UpdateRule::Kind::sgd,
                 .momentum = options.momentum,
                 .weight_decay = options.weight_decay,
                 .dampening = options.dampening,
                 .nesterov = options.nesterov}) {}

StateDict SGDRule::initial_state(const Tensor& weight) const {
  if (kernel().momentum == 0) return {};
  return {{"first_moment", zeros_like(weight)}};
}

void SGDRule::check_options() const {
  FusedRule::check_options();
  require(!kernel().nesterov || (kernel().momentum > 0 && kernel().dampening == 0),
          "SGD: nesterov needs a momentum above 0 and no dampening, but they are {} and {}",
          kernel().momentum, kernel().dampening);
}

}  // namespace tapegrad::optim
