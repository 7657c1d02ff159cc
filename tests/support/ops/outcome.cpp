#include "support/ops/outcome.h"

#include <algorithm>
#include <cmath>

#include "core/check.h"
#include "tapegrad/autograd/ops/factories.h"
#include "tapegrad/autograd/ops/reduce.h"
#include "tapegrad/autograd/ops/unary.h"
#include "tapegrad/autograd/tape.h"

namespace tapegrad::test {
namespace {

double largest(const Tensor& x) {
  return x.numel() > 0 && is_floating(x.dtype()) ? amax(abs(x.to(cpu).to(float64))).item() : 0;
}

std::string difference(const Tensor& actual, const Tensor& expected, double allowed) {
  if (!actual.defined() || actual.shape() != expected.shape()) {
    return text("is {} instead of {}", actual.array(), expected.array());
  }
  const std::vector<double> got = actual.to_vector<double>();
  const std::vector<double> wanted = expected.to_vector<double>();
  for (size_t i = 0; i < got.size(); ++i) {
    if (std::abs(got[i] - wanted[i]) <= allowed) continue;
    return text("{} has {} instead of {} at position {}, where {:.2g} is allowed", actual.array(),
                got[i], wanted[i], i, allowed);
  }
  return {};
}

/// Sends random gradients back through y's gradients, and returns what reaches dy.
Tensor penalize(Tape& tape, const Tensor& y, const Tensor& dy, Source& in, Penalty penalty) {
  std::vector<Tensor> inputs;
  for (const Leaf& leaf : in.leaves()) inputs.push_back(leaf.tensor);
  const GradOptions options = {.gradient = dy.requires_grad_(), .create_graph = true};
  const std::vector<Tensor> together = tape.grad(y, inputs, options);
  for (size_t i = 0; i < inputs.size(); ++i) {
    const Tensor dx =
        penalty == Penalty::together ? together[i] : tape.grad(y, {inputs[i]}, options)[0];
    const Tensor u = in.constant(dx.shape(), dx.dtype());
    if (dx.requires_grad()) tape.backward(dx, {.gradient = u, .retain = true});
    if (!inputs[i].grad().defined()) inputs[i].set_grad(zeros_like(u));
  }
  return dy.grad();
}

}  // namespace

Outcome run(const Description& op, const Setting& setting) {
  manual_seed(setting.round);
  Source in(setting);
  Tape tape;
  Outcome outcome{.results = op.call(in), .gradients = {}};
  for (const Tensor& y : outcome.results) {
    if (!y.requires_grad()) continue;
    const Tensor dy = in.constant(y.shape(), y.dtype());
    if (setting.penalty == Penalty::none) {
      tape.backward(y, {.gradient = dy, .retain = true});
    } else {
      outcome.gradients.push_back(penalize(tape, y, dy, in, setting.penalty));
    }
  }
  for (const Leaf& leaf : in.leaves()) outcome.gradients.push_back(leaf.tensor.grad());
  return outcome;
}

std::string difference(const std::vector<Tensor>& actual, const std::vector<Tensor>& expected,
                       double tolerance) {
  if (actual.size() != expected.size())
    return text("count is {} instead of {}", actual.size(), expected.size());
  double overall = 0;
  for (const Tensor& x : expected) overall = std::max(overall, largest(x));
  for (size_t i = 0; i < actual.size(); ++i) {
    const double own = largest(expected[i]);
    double scale = own < 1e-5 * overall ? overall / 10 : std::max(own, overall / 100);
    if (!is_floating(expected[i].dtype())) scale = 0;
    const std::string found = difference(actual[i], expected[i], tolerance * scale);
    if (!found.empty()) return text("{} {}", i, found);
  }
  return {};
}

std::string difference(const Outcome& actual, const Outcome& expected, double tolerance) {
  const std::string result = difference(actual.results, expected.results, tolerance);
  if (!result.empty()) return "result " + result;
  const std::string gradient = difference(actual.gradients, expected.gradients, tolerance);
  return gradient.empty() ? gradient : "gradient " + gradient;
}

std::string describe(const Description& op, const Setting& setting) {
  Source in(setting);
  op.call(in);
  std::string result = text("{} round {} in {}, arrangement {}:", setting.wide ? "wide" : "small",
                            setting.round, setting.dtype, static_cast<int>(setting.arrangement));
  for (const Leaf& leaf : in.leaves()) result += " " + to_string(leaf.tensor.shape());
  return result;
}

}  // namespace tapegrad::test
