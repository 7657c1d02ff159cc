#pragma once

#include "kernels/kernel.h"

namespace tapegrad::kernels::slots {

/// (x, values, positions): both results are contiguous, with size 1 in the reduced dimensions.
/// NaN counts as the largest value, and the first maximum wins.
extern constinit Kernel<Array, Array> find_max;

/// (x, dim, from_the_end, out)
extern constinit Kernel<int, bool, Gradient> cumsum;

/// (x, dim, logarithm, y)
extern constinit Kernel<int, bool, Array> softmax;
/// (y, dy, dim, logarithm, dx)
extern constinit Kernel<Array, int, bool, Gradient> softmax_backward;

}  // namespace tapegrad::kernels::slots
