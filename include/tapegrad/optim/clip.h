#pragma once

#include <vector>

#include "tapegrad/autograd/tensor.h"

// These take the gradients as they are. With loss scaling those are still scaled, so clip with
// StepOptions::max_grad_norm.

namespace tapegrad::optim {

/// Scales the gradients so that their joint norm is at most `max_norm`, and returns the norm that
/// they had. StepOptions::max_grad_norm does the same without a pass of its own.
Tensor clip_grad_norm_(const std::vector<Tensor>& parameters, double max_norm);

/// Clamps each element of each gradient to [-limit, limit].
void clip_grad_value_(const std::vector<Tensor>& parameters, double limit);

}  // namespace tapegrad::optim
