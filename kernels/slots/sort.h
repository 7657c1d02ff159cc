#pragma once

#include "kernels/kernel.h"

namespace tapegrad::kernels::slots {

/// (x, descending, keys): an int64 for each value, such that they ascend in the order asked for.
extern constinit Kernel<bool, Array> sort_keys;
/// (keys, positions): the first k positions of each row by key, and then by position. They are
/// (rows, n) and (rows, k), contiguous and not empty.
extern constinit Kernel<Array> sort_rows;

}  // namespace tapegrad::kernels::slots
