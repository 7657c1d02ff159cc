#include "tapegrad/autograd/detect_nan.h"

#include <algorithm>
#include <cmath>
#include <optional>

#include "autograd/diagnostics.h"
#include "autograd/graph/host_values.h"
#include "core/check.h"

namespace tapegrad {
namespace {

thread_local int detectors = 0;

std::optional<Shape> first_nan(const Array& x) {
  if (!is_floating(x.dtype())) return std::nullopt;
  const std::vector<double> values = host_values(x);
  const auto found = std::ranges::find_if(values, [](double value) { return std::isnan(value); });
  if (found == values.end()) return std::nullopt;
  return coordinates(x.shape(), found - values.begin());
}

/// The range of an input usually shows what went wrong: a zero, an infinity, a negative number.
std::string describe(size_t index, const Tensor& input) {
  std::string label = text("{} is {}", input_label(index, input.name()), input.array());
  if (first_nan(input.array())) return label + " and already held a NaN";
  if (input.numel() == 0) return label;
  const auto [low, high] = std::ranges::minmax(host_values(input.array()));
  return text("{}, from {:g} to {:g}", label, low, high);
}

}  // namespace

DetectNan::DetectNan() { ++detectors; }
DetectNan::~DetectNan() { --detectors; }
bool detecting_nan() { return detectors > 0; }

void require_no_nan(std::string_view op, std::span<const Tensor> results, Inputs inputs) {
  for (const Tensor& result : results) {
    const std::optional<Shape> at = first_nan(result.array());
    if (!at) continue;
    std::string message = text("{}: element {} of the result {} is NaN", op, *at, result.array());
    for (size_t i = 0; i < inputs.size(); ++i) {
      if (inputs[i].defined()) message += "; " + describe(i, inputs[i]);
    }
    throw Error(message);
  }
}

void require_no_nan(const std::string& what, const Array& gradient) {
  if (const std::optional<Shape> at = first_nan(gradient)) {
    fail("{} is NaN at element {} of {}", what, *at, gradient);
  }
}

}  // namespace tapegrad
