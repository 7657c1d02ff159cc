#include "tapegrad/optim/optimizer.h"

namespace tapegrad::optim {
namespace {

using Kind = kernels::UpdateRule::Kind;

template <class Options>
kernels::UpdateRule adam_rule(Kind kind, const Options& options) {
  return {.kind = kind,
          .momentum = options.betas[0],
          .beta2 = options.betas[1],
          .eps = options.eps,
          .weight_decay = options.weight_decay};
}

}  // namespace

SGD::SGD(const std::vector<Tensor>& parameters, const SGDOptions& options, const StepOptions& step)
    : Optimizer("SGD", step) {
  add_param_group(parameters, options);
}

void SGD::add_param_group(const std::vector<Tensor>& parameters, const SGDOptions& options) {
  add_group(parameters,
            {.kind = Kind::sgd,
             .momentum = options.momentum,
             .weight_decay = options.weight_decay,
             .dampening = options.dampening,
             .nesterov = options.nesterov},
            options.lr);
}

Adam::Adam(const std::vector<Tensor>& parameters, const AdamOptions& options,
           const StepOptions& step)
    : Optimizer("Adam", step) {
  add_param_group(parameters, options);
}

void Adam::add_param_group(const std::vector<Tensor>& parameters, const AdamOptions& options) {
  add_group(parameters, adam_rule(Kind::adam, options), options.lr);
}

AdamW::AdamW(const std::vector<Tensor>& parameters, const AdamWOptions& options,
             const StepOptions& step)
    : Optimizer("AdamW", step) {
  add_param_group(parameters, options);
}

void AdamW::add_param_group(const std::vector<Tensor>& parameters, const AdamWOptions& options) {
  add_group(parameters, adam_rule(Kind::adamw, options), options.lr);
}

Ema::Ema(const std::vector<Tensor>& parameters, const EmaOptions& options)
    : Optimizer("Ema", {.ema = options}) {
  add_group(parameters, {}, 0);
}

}  // namespace tapegrad::optim
