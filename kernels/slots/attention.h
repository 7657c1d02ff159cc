#pragma once

#include "kernels/kernel.h"
#include "tapegrad/kernels/attention.h"

namespace tapegrad::kernels {

struct AttentionGradients {
  Gradient query = {};
  Gradient key = {};
  Gradient value = {};
};

// Every array has two leading dimensions, such as batch and head, and none is empty.

namespace slots {

/// (query, inputs, result to fill)
extern constinit Kernel<AttentionInputs, AttentionResult> attention;
/// (dy, inputs, result, gradients)
extern constinit Kernel<AttentionInputs, AttentionResult, AttentionGradients> attention_backward;

}  // namespace slots
}  // namespace tapegrad::kernels
