#pragma once

#include "kernels/kernel.h"

// alpha and beta are both present and contiguous.

namespace tapegrad::kernels::slots {

/// What is added to beta before dividing by it.
inline constexpr double snake_guard = 1e-9;

/// (x, alpha, beta, y)
extern constinit Kernel<Array, Array, Array> snake;
/// (x, alpha, beta, dy, dx, sums): dx may be absent. So may `sums`, which is contiguous (2, C) and
/// is overwritten with the gradients of alpha and of beta.
extern constinit Kernel<Array, Array, Array, Gradient, Array> snake_backward;

}  // namespace tapegrad::kernels::slots
