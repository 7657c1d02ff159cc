#pragma once

#include <cmath>

#include "tapegrad/kernels/optimizer.h"

namespace tapegrad::kernels {

/// The numbers that all elements of one parameter share in one step. Every rule is a case of
///
///     g = gradient_factor gradient + penalty weight
///     first = first_kept first + first_added g
///     second = second_kept second + second_added g^2
///     weight = weight_kept weight - (by_first first + by_gradient g) / divisor
///
/// where the divisor is sqrt(second) unbias + eps for Adam, and 1 for SGD.
template <class V>
struct UpdateFactors {
  V gradient_factor;
  V penalty;
  V first_kept;
  V first_added;
  V second_kept;
  V second_added;
  V weight_kept;
  V by_first;
  V by_gradient;
  V unbias;
  V eps;
  V average_share;
};

/// The factors for a parameter's own step number `step`, counted from 1. V is a number or a vector.
template <class V>
TAPEGRAD_HD UpdateFactors<V> update_factors(const UpdateRule& rule, const double* control,
                                            double lr, double step) {
  const bool sgd = rule.kind == UpdateRule::Kind::sgd;
  const bool decoupled = rule.kind == UpdateRule::Kind::adamw;
  // SGD's buffer starts as the first gradient, and without momentum is always the gradient.
  const double dampening = step > 1 && rule.momentum != 0 ? rule.dampening : 0;
  const double sgd_rate = rule.nesterov ? lr * rule.momentum : lr;
  return {.gradient_factor = V(control[Control::gradient_factor]),
          .penalty = V(decoupled ? 0 : rule.weight_decay),
          .first_kept = V(rule.momentum),
          .first_added = V(1 - (sgd ? dampening : rule.momentum)),
          .second_kept = V(rule.beta2),
          .second_added = V(1 - rule.beta2),
          .weight_kept = V(decoupled ? 1 - (lr * rule.weight_decay) : 1),
          .by_first = V(sgd ? sgd_rate : lr / (1 - std::pow(rule.momentum, step))),
          .by_gradient = V(rule.nesterov ? lr : 0),
          .unbias = V(1 / std::sqrt(1 - std::pow(rule.beta2, step))),
          .eps = V(rule.eps),
          .average_share = V(control[Control::average_share])};
}

}  // namespace tapegrad::kernels
