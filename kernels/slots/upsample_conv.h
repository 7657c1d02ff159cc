#pragma once

#include "kernels/slots/conv.h"

// These never make the upsampled array. They have no plain version: where they decline, the
// upsampling and the convolution run in turn. Arrays are (N, C, 1, H, W) and not empty.

namespace tapegrad::kernels::slots {

/// (x, weight, bias (N, C) or absent, channels-last y)
extern constinit Kernel<Array, Array, Array> upsample_conv_forward;
/// (dy, weight, dx)
extern constinit Kernel<Array, Gradient> upsample_conv_input_gradient;
/// (x, dy, dweight to add to)
extern constinit Kernel<Array, Array> upsample_conv_weight_gradient;

}  // namespace tapegrad::kernels::slots
