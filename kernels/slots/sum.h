#pragma once

#include "kernels/kernel.h"

namespace tapegrad::kernels::slots {

/// (x, out, scale): `out` has the rank of x and its full precision.
extern constinit Kernel<Gradient, double> sum_to;

}  // namespace tapegrad::kernels::slots
