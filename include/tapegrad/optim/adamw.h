#pragma once

#include "tapegrad/optim/adam.h"

namespace tapegrad::optim {

struct AdamWOptions {
  double lr = 1e-3;
  std::array<double, 2> betas = {0.9, 0.999};
  double eps = 1e-8;
  /// Each step multiplies the weights by 1 - lr weight_decay.
  double weight_decay = 1e-2;
};

class AdamWRule : public AdamRule {
 public:
  using Options = AdamWOptions;

  explicit AdamWRule(const Options& options = {});
};

}  // namespace tapegrad::optim
