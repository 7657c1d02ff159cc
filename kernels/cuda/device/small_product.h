#pragma once

#include "tapegrad/kernels/gradient.h"

namespace tapegrad::kernels::gpu {

/// Whether stacks of matrices are float32, and so small that a launch is most of their product's
/// cost. Unlike cuBLAS's, ours can share one, as the hundreds in a step of Muon do.
bool is_small_product(const Array& a, const Array& b);

/// slots::matmul for those.
bool small_product(const Array& a, const Array& b, const Gradient& out);

}  // namespace tapegrad::kernels::gpu
