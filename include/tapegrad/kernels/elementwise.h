#pragma once

#include <string>

#include "tapegrad/kernels/gradient.h"

namespace tapegrad::kernels {

/// The functions of one array a, or of two arrays a and b, with the constants p and q.
enum class Function : uint8_t {
  affine,      // p a + q
  reciprocal,  // p / a
  abs,
  exp,  // of p a
  log,  // of p a + q
  expm1,
  log1p,
  sqrt,
  rsqrt,
  square,
  sin,
  cos,
  erf,
  sign,
  floor,
  ceil,
  round,  // to even in a tie
  tanh,
  sigmoid,
  silu,
  relu,
  elu,
  softplus,
  gelu,
  gelu_tanh,
  leaky_relu,  // with the slope p
  pow,         // a to the power p
  clamp,       // between p and q

  combine,  // p a + q b, and the first function of two arrays
  mul,
  div,
  maximum,
  minimum,
  atan2,  // the angle of the point (b, a)
  less,   // Comparisons give 0 or 1.
  less_equal,
  equal,
  not_equal,
  glu,         // a sigmoid(b)
  gated_tanh,  // sigmoid(a) tanh(b)
  squared_error,
  absolute_error,
  huber_error,          // with the threshold p
  exponential_error,    // (exp(p a) - exp(p b))^2
  angular_error,        // (1 - cos(a - b)) / 2
  logit_cross_entropy,  // of the logit a and the target b, and the last function
};

struct Elementwise {
  Function function = Function::affine;
  double p = 1;
  double q = 0;
  /// What errors call it.
  const char* name = "elementwise";

  constexpr bool is_binary() const { return function >= Function::combine; }
};

/// The shape that a and b broadcast to, as in NumPy.
Shape broadcast_shape(const char* op, const Shape& a, const Shape& b);

/// f(a) or f(a, b), in the memory order of the first input that has the result's shape.
Array elementwise(const Elementwise& f, const Array& a, const Array& b = {});

/// The same into `out`, which a and b broadcast to and which may be one of them.
void elementwise_into(const Elementwise& f, const Array& a, const Array& b, const Gradient& out);

/// x + a b, where all three broadcast.
Array addcmul(const Array& x, const Array& a, const Array& b);

/// The gradients of a and b, each summed over the dimensions that it was broadcast along.
void elementwise_backward(const Elementwise& f, const Array& a, const Array& b, const Array& dy,
                          const Gradient& da, const Gradient& db = {});

}  // namespace tapegrad::kernels
