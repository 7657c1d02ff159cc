#include "autograd/ops/tangents.h"

#include <numbers>

#include "tapegrad/autograd/ops.h"
#include "tapegrad/kernels/copy.h"

namespace tapegrad::tangents {
namespace {

using kernels::Function;

/// The kernel's own slope, as a constant. That is right where the function is made of straight
/// pieces.
Tensor constant_slope(const kernels::Elementwise& f, const Tensor& a, const Tensor& b, bool by_b) {
  const Shape shape =
      kernels::broadcast_shape(f.name, a.shape(), b.defined() ? b.shape() : a.shape());
  const Array wide = a.array().expand(shape);
  const Array slope =
      a.shape() == shape ? Array::empty_like(wide) : Array::empty(shape, a.dtype(), a.device());
  kernels::elementwise_backward(f, wide, b.defined() ? b.array().expand(shape) : Array(),
                                ones({}, a.options()).array().expand(shape), by_b ? Array() : slope,
                                by_b ? slope : Array());
  return Tensor(slope);
}

Tensor sigmoid_slope(const Tensor& x) { return sigmoid(x) * sigmoid(-x); }

/// The derivatives of functions.inc again, in ops that can be differentiated in turn.
// NOLINTNEXTLINE(readability-function-size, readability-function-cognitive-complexity): a table.
Tensor slope(const kernels::Elementwise& f, const Tensor& a, const Tensor& b, bool by_b) {
  const double side = by_b ? -1 : 1;
  switch (f.function) {
    case Function::reciprocal:
      return -f.p / a.square();
    case Function::exp:
      return f.p * exp(f.p * a);
    case Function::expm1:
      return exp(a);
    case Function::log:
      return f.p / ((f.p * a) + f.q);
    case Function::log1p:
      return 1 / (1 + a);
    case Function::sqrt:
      return 0.5 * rsqrt(a);
    case Function::rsqrt:
      return -0.5 * rsqrt(a) / a;
    case Function::square:
      return 2 * a;
    case Function::sin:
      return cos(a);
    case Function::cos:
      return -sin(a);
    case Function::erf:
      return 2 * std::numbers::inv_sqrtpi * exp(-a.square());
    case Function::tanh:
      return 1 - tanh(a).square();
    case Function::sigmoid:
      return sigmoid_slope(a);
    case Function::silu:
      return sigmoid(a) * (1 + (a * sigmoid(-a)));
    case Function::elu:
      return exp(a.clamp({}, 0));
    case Function::softplus:
      return sigmoid(a);
    case Function::gelu:
      return (0.5 * (1 + erf(a / std::numbers::sqrt2))) +
             (a * exp(-0.5 * a.square()) * (std::numbers::inv_sqrtpi / std::numbers::sqrt2));
    case Function::gelu_tanh: {
      const double k = 2 * std::numbers::sqrt2 * std::numbers::inv_sqrtpi;
      const Tensor inner = k * a * (1 + (0.044715 * a.square()));
      return sigmoid(inner) + (sigmoid_slope(inner) * k * a * (1 + (0.134145 * a.square())));
    }
    case Function::pow:
      return f.p == 0 ? Tensor() : f.p * a.pow(f.p - 1);
    case Function::mul:
      return by_b ? a : b;
    case Function::div:
      return by_b ? -(a / b) / b : 1 / b;
    case Function::atan2: {
      const Tensor square = a.square() + b.square();
      return (by_b ? -a : b) / where(square == 0, 1, square);
    }
    case Function::glu:
      return by_b ? a * sigmoid_slope(b) : sigmoid(b);
    case Function::gated_tanh:
      return by_b ? sigmoid(a) * (1 - tanh(b).square()) : sigmoid_slope(a) * tanh(b);
    case Function::squared_error:
      return 2 * side * (a - b);
    case Function::huber_error:
      return side * (a - b).clamp(-f.p, f.p);
    case Function::exponential_error:
      return 2 * side * f.p * (exp(f.p * a) - exp(f.p * b)) * exp(f.p * (by_b ? b : a));
    case Function::angular_error:
      return 0.5 * side * sin(a - b);
    case Function::logit_cross_entropy:
      return by_b ? -a : sigmoid(a) - b;
    case Function::affine:
    case Function::abs:
    case Function::sign:
    case Function::floor:
    case Function::ceil:
    case Function::round:
    case Function::relu:
    case Function::leaky_relu:
    case Function::clamp:
    case Function::combine:
    case Function::maximum:
    case Function::minimum:
    case Function::less:
    case Function::less_equal:
    case Function::equal:
    case Function::not_equal:
    case Function::absolute_error:
      break;
  }
  return constant_slope(f, a, b, by_b);
}

}  // namespace

Tensor of_elementwise(const kernels::Elementwise& f, Inputs x, Inputs v) {
  return plus(v[0].defined() ? times(v[0], slope(f, x[0], x[1], false)) : Tensor(),
              v[1].defined() ? times(v[1], slope(f, x[0], x[1], true)) : Tensor());
}

Moving standardized(const Moving& x, const Dims& dims, double eps, bool centre) {
  const auto centred = [&](const Tensor& t) { return centre ? t - t.mean(dims, true) : t; };
  const Tensor deviations = centred(x.value);
  const Tensor scale = rsqrt(deviations.square().mean(dims, true) + eps);
  const Tensor y = deviations * scale;
  if (!x.change.defined()) return {y, {}};
  return {y, (centred(x.change) - (y * (y * x.change).mean(dims, true))) * scale};
}

Moving scaled_and_shifted(const Moving& x, const Moving& weight, const Moving& bias) {
  if (!weight.value.defined()) return {plus(x.value, bias.value), plus(x.change, bias.change)};
  const Tensor change = plus(times(x.change, weight.value), times(x.value, weight.change));
  return {plus(x.value * weight.value, bias.value), plus(change, bias.change)};
}

Moving per_channel_affine(const Moving& normed, Inputs x, Inputs v) {
  const auto part = [&](size_t i) {
    return Moving{per_channel(x[i], x[0]), per_channel(v[i], x[0])};
  };
  return scaled_and_shifted(normed, part(1), part(2));
}

}  // namespace tapegrad::tangents
