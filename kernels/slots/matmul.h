#pragma once

#include "kernels/kernel.h"

namespace tapegrad::kernels {
namespace slots {

/// (a (B, M, K), b (B, K, N), c (B, M, N)), none of them empty. c has the dtype of a, or its full
/// precision.
extern constinit Kernel<Array, Gradient> matmul;

/// (a (M, K), b (K, M), contiguous c), where c is known to be symmetric. It has no plain kernel.
extern constinit Kernel<Array, Array> symmetric_matmul;

/// (x (M, K), weight (N, K) in x's type, bias (N), contiguous y), none of them empty. It adds the
/// bias as it writes y, and has no plain kernel.
extern constinit Kernel<Array, Array, Array> linear;

}  // namespace slots

/// a times b into `out`, summed over the leading dimensions that it has once. Nothing is checked.
void multiply(const Array& a, const Array& b, const Gradient& out);

/// The product of two matrices that is known to be symmetric, which saves a CPU half the work.
Array symmetric_product(const Array& a, const Array& b);

}  // namespace tapegrad::kernels
