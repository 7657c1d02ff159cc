#pragma once

#include "kernels/kernel.h"

namespace tapegrad::kernels::slots {

/// (index, limit, op): each index must be in [0, limit), or the op fails. A GPU may report that
/// later, so the kernels that read indices clamp them besides.
extern constinit Kernel<int64_t, const char*> check_indices;

/// (x, index, dim, y): the index has the shape of y.
extern constinit Kernel<Array, int, Array> gather;
/// (dy, index, dim, sums): adds to `sums`, which has the shape of x and its full precision.
extern constinit Kernel<Array, int, Array> gather_backward;

/// (origins, index, dim): numbers the entries of `dim` in origins, and counts on through those of
/// the index, each at the place that it names.
extern constinit Kernel<Array, int> scatter_origins;

/// (y, condition, a, b): the three broadcast to y.
extern constinit Kernel<Array, Array, Array> where;

/// (x, dims, y): `dims` are not negative.
extern constinit Kernel<Shape, Array> flip;

}  // namespace tapegrad::kernels::slots
