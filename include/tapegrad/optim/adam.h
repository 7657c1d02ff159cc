#pragma once

#include <array>

#include "tapegrad/optim/rule.h"

namespace tapegrad::optim {

struct AdamOptions {
  double lr = 1e-3;
  std::array<double, 2> betas = {0.9, 0.999};
  double eps = 1e-8;
  /// Added to the gradient, as an L2 penalty.
  double weight_decay = 0;
};

class AdamRule : public FusedRule {
 public:
  using Options = AdamOptions;

  explicit AdamRule(const Options& options = {});

  StateDict initial_state(const Tensor& weight) const override;
  void check_options() const override;

 protected:
  AdamRule(std::string name, kernels::UpdateRule::Kind kind, const Options& options);
};

}  // namespace tapegrad::optim
