#include "tapegrad/autograd/gradcheck.h"

#include <algorithm>
#include <cmath>
#include <numeric>
#include <optional>

#include "autograd/backward_pass.h"
#include "autograd/graph/host_values.h"
#include "autograd/graph/replay.h"
#include "autograd/recording.h"
#include "autograd/scoped_value.h"
#include "core/check.h"
#include "tapegrad/autograd/ops/arithmetic.h"
#include "tapegrad/autograd/ops/factories.h"
#include "tapegrad/autograd/ops/shape.h"
#include "tapegrad/autograd/tape.h"
#include "tapegrad/kernels/copy.h"

// The whole Jacobian would take a backward for each element of the result. One backward of a
// random weighting of the result exposes the same faults, and only a fault is then narrowed down.

namespace tapegrad {
namespace {

using Values = std::vector<double>;

double dot(const Values& a, const Values& b) {
  return std::inner_product(a.begin(), a.end(), b.begin(), 0.0);
}

/// Of either sign, and never near 0.
Values random_weights(int64_t count, uint64_t seed) {
  const Draw draw{.seed = seed};
  Values weights;
  for (int64_t i = 0; i < count; ++i) {
    const double u = (2 * draw.uniform(i)) - 1;
    weights.push_back(u + std::copysign(0.5, u));
  }
  return weights;
}

/// One element of an input, which gets its value back at the end.
class Element {
 public:
  Element(const Array& array, size_t position) : view_(array) {
    for (const int64_t index : coordinates(array.shape(), position)) view_ = view_.select(0, index);
    value_ = host_values(view_)[0];
  }
  Element(const Element&) = delete;
  Element& operator=(const Element&) = delete;
  ~Element() { set(value_); }

  double value() const { return value_; }
  void set(double value) const {
    kernels::fill(view_, value);
    view_.mark_written();
  }

 private:
  Array view_;
  double value_;
};

/// As Tape::grad on the recording tape, but zeros where y is a constant.
std::vector<Tensor> gradients_by(const Tensor& y, const Tensor& dy,
                                 const std::vector<Tensor>& inputs, bool create_graph) {
  const auto goal = create_graph ? BackwardPass::Goal::record : BackwardPass::Goal::collect;
  BackwardPass pass(*active_tape(), {watch(y)}, inputs, goal);
  pass.run({dy}, false);
  std::vector<Tensor> gradients;
  gradients.reserve(inputs.size());
  for (const Tensor& input : inputs) gradients.push_back(pass.own_gradient(input));
  return gradients;
}

class Checker {
 public:
  Checker(const std::function<Tensor()>& function, const std::vector<Tensor>& inputs,
          const GradcheckOptions& options, int order)
      : function_(function), inputs_(inputs), options_(options), order_(order) {
    const Tensor y = evaluate();
    require(y.defined() && y.dtype() == float64,
            "gradcheck: the function must return float64, but returned {} {}", y.dtype(),
            y.array());
    result_ = y.array().layout();
    weights_ = random_weights(y.numel(), order);
  }

  /// What is wrong, or nothing.
  std::string first_fault() {
    const std::vector<Values> once = gradients(weights_, 1);
    const std::vector<Values> twice = gradients(weights_, 2);
    for (size_t input = 0; input < inputs_.size(); ++input) {
      for (size_t at = 0; at < once[input].size(); ++at) {
        const Values slopes = differences(input, at);
        if (!close(once[input][at], dot(weights_, slopes))) return explain(input, at, slopes);
        if (close(twice[input][at], 2 * once[input][at])) continue;
        return text(
            "{}: two uses give {:.8g} instead of {:.8g}, though one is right; a backward must add "
            "to its Gradient when `add` is set",
            place(input, at), twice[input][at], 2 * once[input][at]);
      }
    }
    return order_ < options_.order ? fault_of_next_order() : "";
  }

 private:
  Tensor as_result(const Values& values) const {
    return tensor(values, result_.shape, {.device = result_.device});
  }

  /// Checks the function that gives all of this one's gradients in a row.
  std::string fault_of_next_order() {
    const Tensor dy = as_result(weights_).requires_grad_();
    dy.set_name("dy");
    const std::function<Tensor()> all_gradients = [&] {
      // Finite differences run without a tape, and of the plain backward.
      std::optional<Tape> scratch;
      if (active_tape() == nullptr) scratch.emplace();
      std::vector<Tensor> parts = gradients_by(evaluate(), dy, inputs_, !scratch);
      for (Tensor& part : parts) part = part.reshape({part.numel()}).to(result_.device);
      return cat(parts);
    };
    std::vector<Tensor> inputs = inputs_;
    inputs.push_back(dy);
    return Checker(all_gradients, inputs, options_, order_ + 1).first_fault();
  }

  Tensor evaluate() {
    const ScopedValue same_draws(default_random(), default_random());
    return replay_.run(function_);
  }

  bool close(double value, double expected) const {
    return std::isfinite(expected) &&
           std::abs(value - expected) <= options_.atol + (options_.rtol * std::abs(expected));
  }

  /// The tape's gradients of the weighted result, where the function is used `uses` times.
  std::vector<Values> gradients(const Values& weights, int uses) {
    const Tape tape;
    Tensor y = evaluate();
    for (int use = 1; use < uses; ++use) y = y + evaluate();
    std::vector<Values> result;
    for (const Tensor& dx : gradients_by(y, as_result(weights), inputs_, false)) {
      result.push_back(host_values(dx.array()));
    }
    return result;
  }

  /// The slope of each element of the result by one element of an input.
  Values differences(size_t input, size_t at) {
    const Element element(inputs_[input].array(), at);
    const auto result_at = [&](double value) {
      element.set(value);
      const Tensor y = evaluate();
      if (y.shape() != result_.shape) replay_.diverged();
      return host_values(y.array());
    };
    const double high = element.value() + options_.eps;
    const double low = element.value() - options_.eps;
    Values slopes = result_at(high);
    const Values below = result_at(low);
    for (size_t i = 0; i < slopes.size(); ++i) slopes[i] = (slopes[i] - below[i]) / (high - low);
    return slopes;
  }

  /// Halves the result until one element with a wrong derivative is left.
  std::string explain(size_t input, size_t at, const Values& slopes) {
    const auto on_tape = [&](size_t begin, size_t end) {
      Values part(weights_.size());
      for (size_t i = begin; i < end; ++i) part[i] = weights_[i];
      return gradients(part, 1)[input][at];
    };
    const auto error = [&](size_t begin, size_t end) {
      double difference = on_tape(begin, end);
      for (size_t i = begin; i < end; ++i) difference -= weights_[i] * slopes[i];
      return std::isnan(difference) ? HUGE_VAL : std::abs(difference);
    };
    if (weights_.empty()) {
      return text("{}: the backward gives {:.8g}, but the result is empty, so it must be 0",
                  place(input, at), on_tape(0, 0));
    }
    size_t begin = 0;
    for (size_t end = weights_.size(); end - begin > 1;) {
      const size_t middle = std::midpoint(begin, end);
      (error(begin, middle) >= error(middle, end) ? end : begin) = middle;
    }
    return text(
        "{}: the backward gives {:.8g}, but finite differences give {:.8g}, as the derivative of "
        "element {} of the result",
        place(input, at), on_tape(begin, begin + 1) / weights_[begin], slopes[begin],
        coordinates(result_.shape, begin));
  }

  std::string place(size_t input, size_t at) const {
    const Tensor& x = inputs_[input];
    return text("gradcheck: {}{}, element {}", order_ == 1 ? "" : text("order {}, ", order_),
                input_label(input, x.name()), coordinates(x.shape(), at));
  }

  const std::function<Tensor()>& function_;
  const std::vector<Tensor>& inputs_;
  GradcheckOptions options_;
  int order_;
  Replay replay_{"gradcheck"};
  Layout result_;
  Values weights_;
};

void check_input(size_t index, const Tensor& x) {
  require(x.requires_grad() && !is_recorded(x),
          "gradcheck: input {} must be a leaf; make it with requires_grad_()", index);
  require(x.dtype() == float64,
          "gradcheck: input {} is {}, but finite differences need float64; convert it with "
          "to(float64)",
          index, x.dtype());
  for (int dim = 0; dim < x.dim(); ++dim) {
    require(x.size(dim) < 2 || x.array().stride(dim) > 0,
            "gradcheck: input {} is expanded, so its elements cannot move alone; clone() it",
            index);
  }
}

}  // namespace

GradcheckResult gradcheck(const std::function<Tensor()>& function,
                          const std::vector<Tensor>& inputs, const GradcheckOptions& options) {
  require(function, "gradcheck: the function is empty");
  require(!inputs.empty(), "gradcheck: no inputs were given");
  require(options.eps > 0 && options.atol >= 0 && options.rtol >= 0,
          "gradcheck: needs eps > 0, atol >= 0 and rtol >= 0, but got {}, {} and {}", options.eps,
          options.atol, options.rtol);
  require(options.order >= 1, "gradcheck: the order must be at least 1, but is {}", options.order);
  for (size_t i = 0; i < inputs.size(); ++i) check_input(i, inputs[i]);

  const NoGrad paused;
  std::string message = Checker(function, inputs, options, 1).first_fault();
  return {.ok = message.empty(), .message = std::move(message)};
}

}  // namespace tapegrad
