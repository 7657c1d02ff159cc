#pragma once

#include "kernels/kernel.h"
#include "tapegrad/kernels/batch_norm.h"

namespace tapegrad::kernels {

/// What a norm divides by.
enum class Divisor : uint8_t {
  deviation,  // sqrt(variance + eps), after subtracting the mean
  root_mean_square,
  length,  // max(Euclidean norm, eps)
  given,   // The moments are constants.
};

/// y = (x - mean) rstd weight + bias. The arrays are contiguous, have the rank of x, and have size
/// 1 where they are shared. All but rstd may be absent, and the weight and bias have one shape.
struct Norm {
  Divisor divisor = Divisor::deviation;
  double eps = 0;
  Moments moments = {};
  Array weight = {};
  Array bias = {};
};

/// Where a norm's backward writes its parameters' gradients. They are contiguous, are overwritten,
/// and are both present or both absent.
struct NormSums {
  Array dweight = {};
  Array dbias = {};
};

}  // namespace tapegrad::kernels

// In a backward, x and dy are dense in one order, and dx may be absent.

namespace tapegrad::kernels::slots {

/// (x, norm, y): writes the moments too.
extern constinit Kernel<Norm, Array> normalize;
/// (x, norm, dy, dx, sums)
extern constinit Kernel<Norm, Array, Gradient, NormSums> normalize_backward;

// The same where each array of the norm has one value for each channel of x (N, C, ...).

/// (x, norm, y, variance): unless the moments are given, it writes them and the biased variance.
extern constinit Kernel<Norm, Array, Array> batch_norm;
/// (x, norm, dy, dx, sums)
extern constinit Kernel<Norm, Array, Gradient, NormSums> batch_norm_backward;

}  // namespace tapegrad::kernels::slots
