#include "tapegrad/optim/clip.h"

#include <unordered_set>

#include "core/check.h"
#include "tapegrad/autograd/ops/arithmetic.h"
#include "tapegrad/kernels/optimizer.h"

namespace tapegrad::optim {
namespace {

/// The gradients that exist, a tied weight's once.
std::vector<Array> gradients_of(const char* op, const std::vector<Tensor>& parameters) {
  std::unordered_set<const Variable*> seen;
  std::vector<Array> gradients;
  for (const Tensor& parameter : parameters) {
    require(parameter.defined(), "{}: a parameter is undefined", op);
    const Tensor gradient = parameter.grad();
    if (gradient.defined() && seen.insert(parameter.variable().get()).second) {
      gradients.push_back(gradient.array());
    }
  }
  return gradients;
}

}  // namespace

Tensor clip_grad_norm_(const std::vector<Tensor>& parameters, double max_norm) {
  require(max_norm > 0, "clip_grad_norm_: max_norm must be above 0, but is {}", max_norm);
  const std::vector<Array> gradients = gradients_of("clip_grad_norm_", parameters);
  const Tensor norm(Array::empty({}, float64, gradients.empty() ? cpu : gradients[0].device()));
  kernels::gradient_norm(norm.array(), gradients);
  const Tensor factor = (max_norm / (norm + 1e-6)).clamp({}, 1);
  for (const Array& gradient : gradients) Tensor(gradient).mul_(factor.to(gradient.dtype()));
  return norm;
}

void clip_grad_value_(const std::vector<Tensor>& parameters, double limit) {
  require(limit > 0, "clip_grad_value_: the limit must be above 0, but is {}", limit);
  for (const Array& gradient : gradients_of("clip_grad_value_", parameters)) {
    Tensor(gradient).clamp_(-limit, limit);
  }
}

}  // namespace tapegrad::optim
