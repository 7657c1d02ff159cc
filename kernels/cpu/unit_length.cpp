#include "kernels/cpu/unit_length.h"

#include <algorithm>
#include <cmath>

#include "tapegrad/kernels/copy.h"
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
  // Beyond this range the cube of a length could leave that of a float.
  const auto is_usual = [&](float value) {
    return value > 1e-8F && value < 1e8F && value < static_cast<float>(1 / norm.eps);
  };
  if (!suits(x, norm) ||
      !std::ranges::all_of(std::span(rstd.data<float>(), rstd.numel()), is_usual)) {
    return false;
  }
  const Array along = sums.dweight ? sums.dweight : Array::empty_like(rstd);
  sum_to(elementwise(times, dy, x), along);
  elementwise_into(times, along, rstd, along);
  if (sums.dbias) fill(sums.dbias, 0);  // These norms have no bias.
  if (!dx) return true;
  const Array gain = gains(norm);
  const Array pull = elementwise(times, elementwise(times, gain, rstd), along);
  elementwise_into(times, dy, gain, dx);
  elementwise_into(times, x, elementwise({.p = -1}, pull), {dx.array, true});
  return true;
}

}  // namespace tapegrad::kernels
