#pragma once

#include "tapegrad/core/array.h"

namespace tapegrad::kernels::gpu {

/// Adds `from`, broadcast, to `to`, in one kernel. They have one type, or one of them has the
/// other's full precision.
void accumulate(const Array& from, const Array& to);

}  // namespace tapegrad::kernels::gpu
