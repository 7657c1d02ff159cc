#pragma once

#include "kernels/slots/conv.h"
#include "kernels/slots/group_norm.h"

namespace tapegrad::kernels::slots {

// A 3x3 convolution that normalises and activates its input as it reads it. These have no plain
// version: where they decline, the resblock runs the norm and the convolution in turn. Arrays are
// (N, C, 1, H, W), and x is dense and channels-last.

/// (x, normalization, weight, bias (N, C) or absent, residual or absent, y). y may be the residual.
extern constinit Kernel<Normalization, Array, Array, Array, Array> normalized_conv_forward;
/// (x, normalization, dy, dweight to add to)
extern constinit Kernel<Normalization, Array, Array> normalized_conv_weight_gradient;

}  // namespace tapegrad::kernels::slots
