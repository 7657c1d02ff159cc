#pragma once

#include "kernels/kernel.h"
#include "tapegrad/core/random.h"

namespace tapegrad::kernels::slots {

// The array that is filled is contiguous.

/// (x, draw, low, high)
extern constinit Kernel<Draw, double, double> fill_uniform;
/// (x, draw, mean, deviation)
extern constinit Kernel<Draw, double, double> fill_normal;
/// (x, draw, low, high)
extern constinit Kernel<Draw, int64_t, int64_t> fill_integers;
/// (x, draw, p, out)
extern constinit Kernel<Draw, double, Gradient> dropout;

}  // namespace tapegrad::kernels::slots
