#pragma once

#include "kernels/kernel.h"
#include "tapegrad/kernels/optimizer.h"

// The first argument of each is float64, whatever the type of the parameters.

namespace tapegrad::kernels::slots {

/// (norm, gradients): each gradient is dense, and float32 or float64.
extern constinit Kernel<std::span<const Array>> gradient_norm;

/// (control, max_norm, ema, scaling): without loss scaling, both of its factors are 1.
extern constinit Kernel<double, optim::EmaOptions, optim::LossScalingOptions> plan_step;

/// (control, updates): unless the step is skipped, it also adds 1 to the `steps` of each update
/// that has a gradient.
extern constinit Kernel<std::span<const ParameterUpdate>> update_parameters;

}  // namespace tapegrad::kernels::slots
