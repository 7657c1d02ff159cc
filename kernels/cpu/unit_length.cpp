#include "kernels/cpu/unit_length.h"

#include <algorithm>
#include <cmath>

#include "tapegrad/kernels/elementwise.h"
#include "tapegrad/kernels/sum.h"

// Weight norm, and normalize(), from the tuned sums and products. They run in every step on every
// weight of a codec, in whatever order that lies in memory.

namespace tapegrad::kernels {
namespace {

constexpr Elementwise times{.function = Function::mul};

bool suits(const Array& x, const Norm& norm) {
  return x.numel() > 0 && !norm.bias &&
         (!norm.weight || norm.weight.shape() == norm.moments.rstd.shape());
}

Array gains(const Norm& norm) {
  return norm.weight ? elementwise(times, norm.moments.rstd, norm.weight) : norm.moments.rstd;
}

}  // namespace

bool to_unit_length(const Array& x, const Norm& norm, const Array& y) {
  if (!suits(x, norm)) return false;
  const Array squares = Array::empty_like(norm.moments.rstd);
  sum_to(elementwise(times, x, x), squares);
  const std::span sums(squares.data<float>(), squares.numel());
  // The plain kernel squares in double, and takes the lengths that a float's square cannot hold.
  if (!std::ranges::all_of(sums, [](float sum) { return sum > 1e-20F && sum < 1e30F; }))
    return false;
  std::ranges::transform(sums, norm.moments.rstd.data<float>(), [&](float sum) {
    return static_cast<float>(1 / std::max<double>(std::sqrt(sum), norm.eps));
  });
  elementwise_into(times, x, gains(norm), y);
  return true;
}

bool to_unit_length_backward(const Array& x, const Norm& norm, const Array& dy, const Gradient& dx,
                             const NormSums& sums) {
  const Array& rstd = norm.moments.rstd;
  const auto is_clamped = [&](float value) { return value >= static_cast<float>(1 / norm.eps); };
  if (!suits(x, norm) ||
      std::ranges::any_of(std::span(rstd.data<float>(), rstd.numel()), is_clamped)) {
    return false;
  }
  const Array unit = elementwise(times, x, rstd);
  const Array along = sums.dweight ? sums.dweight : Array::empty_like(rstd);
  sum_to(elementwise(times, dy, unit), along);
  sum_to(dy, sums.dbias);
  if (!dx) return true;
  elementwise_into(times, unit, along, unit);
  elementwise_into({.function = Function::combine, .q = -1}, dy, unit, unit);
  elementwise_into(times, unit, gains(norm), dx);
  return true;
}

}  // namespace tapegrad::kernels
