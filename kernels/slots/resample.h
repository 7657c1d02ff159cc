#pragma once

#include "kernels/axis.h"
#include "kernels/kernel.h"

// Every array is (N, C, H, W) and not empty. Those of 1-D ops have a height of 1.

namespace tapegrad::kernels::slots {

/// (x, rows, columns, y): every interpolation and average pool.
extern constinit Kernel<Axis, Axis, Array> resample;
/// (dy, rows, columns, dx)
extern constinit Kernel<Axis, Axis, Gradient> resample_backward;

/// (x, scale, out): each element of x, times `scale`, fills a 2x2 block.
extern constinit Kernel<double, Gradient> repeat_2x;
/// (x, scale, out): `scale` times the sum of each 2x2 block of x.
extern constinit Kernel<double, Gradient> sum_2x;

/// (x, rows, columns, values, indices): both results have the same strides.
extern constinit Kernel<Axis, Axis, Array, Array> max_pool;

}  // namespace tapegrad::kernels::slots
