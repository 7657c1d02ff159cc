#pragma once

#include "tapegrad/kernels/gradient.h"
#include "tapegrad/kernels/group_norm.h"

// The ops of the same names in autograd/ops/norm.h give the shapes. The moments have the rank of x,
// and only layer_norm's have a mean.

namespace tapegrad::kernels {

NormResult layer_norm(const Array& x, const Array& weight, const Array& bias, double eps);
/// Adds to dweight and dbias.
void layer_norm_backward(const Array& x, const Array& weight, const Moments& moments,
                         const Array& dy, const Gradient& dx, const Array& dweight,
                         const Array& dbias);

NormResult rms_norm(const Array& x, const Array& weight, double eps);
/// Adds to dweight.
void rms_norm_backward(const Array& x, const Array& weight, const Moments& moments, const Array& dy,
                       const Gradient& dx, const Array& dweight);

NormResult normalize(const Array& x, int dim, double eps);
void normalize_backward(const Array& x, const Moments& moments, double eps, const Array& dy,
                        const Gradient& dx);

/// As in PyTorch's normalize, by which weight norm is defined.
inline constexpr double weight_norm_eps = 1e-12;

NormResult weight_norm(const Array& v, const Array& g);
/// Adds to dg.
void weight_norm_backward(const Array& v, const Array& g, const Moments& moments, const Array& dy,
                          const Gradient& dv, const Array& dg);

}  // namespace tapegrad::kernels
