#include "tapegrad/autograd/ops/loss.h"

#include "autograd/ops/elementwise.h"
#include "kernels/checks.h"
#include "tapegrad/autograd/ops/activations.h"
#include "tapegrad/autograd/ops/arithmetic.h"
#include "tapegrad/autograd/ops/index.h"
#include "tapegrad/kernels/index.h"

namespace tapegrad {
namespace {

Tensor mean_of(const kernels::Elementwise& term, const Tensor& x, const Tensor& target) {
  const kernels::Check check(term.name);
  check.floats("the input", x.array());
  check.floats("the target", target.array());
  check.that(target.shape() == x.shape(), "the target must be {} like the input, but is {}",
             x.shape(), target.shape());
  const Tensor precise = x.to(full_precision(x.dtype()));
  const Tensor wanted = target.dtype() == x.dtype() ? target.to(precise.dtype()) : target;
  check.typed("the target", wanted.array(), precise.dtype(), x.array());
  return record_elementwise(term, precise, wanted).mean();
}

}  // namespace

Tensor mse_loss(const Tensor& x, const Tensor& target) {
  return mean_of({.function = Function::squared_error, .name = "mse_loss"}, x, target);
}

Tensor l1_loss(const Tensor& x, const Tensor& target) {
  return mean_of({.function = Function::absolute_error, .name = "l1_loss"}, x, target);
}

Tensor huber_loss(const Tensor& x, const Tensor& target, double delta) {
  require(delta > 0, "huber_loss: delta must be positive, but is {}", delta);
  return mean_of({.function = Function::huber_error, .p = delta, .name = "huber_loss"}, x, target);
}

Tensor binary_cross_entropy_with_logits(const Tensor& logits, const Tensor& target) {
  return mean_of(
      {.function = Function::logit_cross_entropy, .name = "binary_cross_entropy_with_logits"},
      logits, target);
}

Tensor cross_entropy(const Tensor& logits, const Tensor& target, double label_smoothing) {
  const kernels::Check check("cross_entropy");
  check.floats("the logits", logits.array());
  check.present("the target", target.array());
  check.that(logits.dim() >= 2, "the logits must be (N, classes, ...), but are {}", logits.shape());
  Shape shape = logits.shape();
  shape.erase(1);
  check.that(target.shape() == shape, "for the logits {} the target must be {}, but is {}",
             logits.shape(), shape, target.shape());
  check.typed("the target", target.array(), int64, logits.array());
  check.that(label_smoothing >= 0 && label_smoothing <= 1,
             "label_smoothing must be from 0 to 1, but is {}", label_smoothing);
  kernels::check_indices("cross_entropy", target.array(), logits.size(1));

  const Tensor log_odds = log_softmax(logits.to(full_precision(logits.dtype())), 1);
  const Tensor right = gather(log_odds, target.unsqueeze(1), 1).mean();
  if (label_smoothing == 0) return -right;
  return weighted_sum(label_smoothing - 1, right, -label_smoothing, log_odds.mean());
}

}  // namespace tapegrad
