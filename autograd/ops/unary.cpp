#include "tapegrad/autograd/ops/unary.h"

#include <limits>

#include "autograd/ops/elementwise.h"
#include "core/check.h"

namespace tapegrad {
namespace {

Tensor apply(const char* op, Function function, const Tensor& x) {
  return record_elementwise({.function = function, .name = op}, x);
}

}  // namespace

kernels::Elementwise clamping(const char* op, std::optional<double> min,
                              std::optional<double> max) {
  constexpr double infinity = std::numeric_limits<double>::infinity();
  const double low = min.value_or(-infinity);
  const double high = max.value_or(infinity);
  require(min || max, "{}: needs a minimum, a maximum or both", op);
  require(low <= high, "{}: the minimum must not be above the maximum, but got {} and {}", op, low,
          high);
  return {.function = Function::clamp, .p = low, .q = high, .name = op};
}

Tensor abs(const Tensor& x) { return apply("abs", Function::abs, x); }
Tensor exp(const Tensor& x) { return apply("exp", Function::exp, x); }
Tensor log(const Tensor& x) { return apply("log", Function::log, x); }
Tensor sqrt(const Tensor& x) { return apply("sqrt", Function::sqrt, x); }
Tensor rsqrt(const Tensor& x) { return apply("rsqrt", Function::rsqrt, x); }
Tensor square(const Tensor& x) { return apply("square", Function::square, x); }
Tensor sin(const Tensor& x) { return apply("sin", Function::sin, x); }
Tensor cos(const Tensor& x) { return apply("cos", Function::cos, x); }
Tensor expm1(const Tensor& x) { return apply("expm1", Function::expm1, x); }
Tensor log1p(const Tensor& x) { return apply("log1p", Function::log1p, x); }
Tensor erf(const Tensor& x) { return apply("erf", Function::erf, x); }
Tensor sign(const Tensor& x) { return apply("sign", Function::sign, x); }
Tensor floor(const Tensor& x) { return apply("floor", Function::floor, x); }
Tensor ceil(const Tensor& x) { return apply("ceil", Function::ceil, x); }
Tensor round(const Tensor& x) { return apply("round", Function::round, x); }

Tensor pow(const Tensor& x, double exponent) {
  if (exponent == 2) return apply("pow", Function::square, x);
  return record_elementwise({.function = Function::pow, .p = exponent, .name = "pow"}, x);
}

Tensor clamp(const Tensor& x, std::optional<double> min, std::optional<double> max) {
  if (!is_floating(x.dtype())) return x.clone().clamp_(min, max);
  return record_elementwise(clamping("clamp", min, max), x);
}

Tensor Tensor::abs() const { return tapegrad::abs(*this); }
Tensor Tensor::exp() const { return tapegrad::exp(*this); }
Tensor Tensor::log() const { return tapegrad::log(*this); }
Tensor Tensor::sqrt() const { return tapegrad::sqrt(*this); }
Tensor Tensor::square() const { return tapegrad::square(*this); }
Tensor Tensor::pow(double exponent) const { return tapegrad::pow(*this, exponent); }

Tensor Tensor::clamp(std::optional<double> min, std::optional<double> max) const {
  return tapegrad::clamp(*this, min, max);
}

}  // namespace tapegrad
