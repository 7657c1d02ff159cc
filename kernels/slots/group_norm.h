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
  /// (N, C) or absent, in x's type or its full precision. It is added to x before all else. Only
  /// the fused slots take one.
  Array shift = {};
};

/// The gradients of a Normalization's weight and bias, for each sample: (N, C) and contiguous.
struct AffineGradients {
  Array weight = {};
  Array bias = {};
  /// Present if the Normalization has a shift.
  Array shift = {};
};

// x, y, dy and dx are (N, C, S), dense, channels-last and not empty.

namespace slots {

/// (x, eps, contiguous moments to fill)
extern constinit Kernel<double, Moments> group_moments;
/// (x, normalization, y)
extern constinit Kernel<Normalization, Array> group_normalize;
/// (x, normalization, dy, dx or absent, affine gradients to fill). dx may be dy itself.
extern constinit Kernel<Normalization, Array, Gradient, AffineGradients> group_normalize_backward;

// These two have no plain kernel.

/// (x, eps, normalization with contiguous moments to fill, y)
extern constinit Kernel<double, Normalization, Array> fused_group_norm;
/// (x, normalization, dy, what is added to dx or absent, dx or absent, affine gradients to fill).
/// dx may be dy or the addend.
extern constinit Kernel<Normalization, Array, Array, Array, AffineGradients>
    fused_group_norm_backward;

}  // namespace slots

// The steps of a group norm, for any (N, C, ...), unchecked. The resblock is built on them too.

/// Room for the moments of x.
Moments empty_moments(const Array& x, int64_t groups);
void measure_groups(const Array& x, double eps, const Moments& moments);
Array group_normalize(const Array& x, const Normalization& norm);
/// Both of those.
Array measure_and_normalize(const Array& x, double eps, const Normalization& norm);
/// `addend`, if present, is added to dx too. With a shift, dx is not added to.
AffineGradients group_normalize_backward(const Array& x, const Normalization& norm, const Array& dy,
                                         const Gradient& dx, const Array& addend = {});

/// A per-channel or per-sample array as (N, C), if it is present.
inline Array for_each_sample(const Array& values, const Array& x) {
  return values ? values.expand({x.size(0), values.size(-1)}) : values;
}

}  // namespace tapegrad::kernels
