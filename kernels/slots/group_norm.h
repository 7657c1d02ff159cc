#pragma once

#include "kernels/kernel.h"
#include "tapegrad/kernels/group_norm.h"

namespace tapegrad::kernels {

/// (x - mean) rstd weight + bias, and then perhaps SiLU. The moments are (N, groups). The weight
/// and the bias are (N, C), mostly with stride 0 for N, or absent.
struct Normalization {
  Moments moments = {};
  Array weight = {};
  Array bias = {};
  bool silu = false;
};

/// The gradients of a Normalization's weight and bias, for each sample: (N, C) and contiguous.
struct AffineGradients {
  Array weight = {};
  Array bias = {};
};

// x, y, dy and dx are (N, C, S), dense, channels-last and not empty.

namespace slots {

/// (x, eps, contiguous moments to fill)
extern constinit Kernel<double, Moments> group_moments;
/// (x, normalization, y)
extern constinit Kernel<Normalization, Array> group_normalize;
/// (x, normalization, dy, dx or absent, affine gradients to fill). dx may be dy itself.
extern constinit Kernel<Normalization, Array, Gradient, AffineGradients> group_normalize_backward;

}  // namespace slots

// The steps of a group norm, for any (N, C, ...), unchecked. The resblock is built on them too.

Moments group_moments(const Array& x, int64_t groups, double eps);
Array group_normalize(const Array& x, const Normalization& norm);
AffineGradients group_normalize_backward(const Array& x, const Normalization& norm, const Array& dy,
                                         const Gradient& dx);

/// A per-channel or per-sample array as (N, C), if it is present.
inline Array for_each_sample(const Array& values, const Array& x) {
  return values ? values.expand({x.size(0), values.size(-1)}) : values;
}

}  // namespace tapegrad::kernels
