#pragma once

#include "tapegrad/optim/rule.h"

namespace tapegrad::optim {

struct SGDOptions {
  double lr = 1e-3;
  double momentum = 0;
  double dampening = 0;
  double weight_decay = 0;
  bool nesterov = false;
};

class SGDRule : public FusedRule {
 public:
  using Options = SGDOptions;

  explicit SGDRule(const Options& options = {});

  StateDict initial_state(const Tensor& weight) const override;
  void check_options() const override;
};

}  // namespace tapegrad::optim
