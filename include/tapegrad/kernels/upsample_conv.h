#pragma once

#include "tapegrad/kernels/gradient.h"

// Nearest upsampling of x (N, C, H, W) by 2, and then a 3x3 convolution with a padding of 1.

namespace tapegrad::kernels {

/// The weight is (C_out, C, 3, 3), and the bias (C_out) or absent. The result is channels-last.
Array upsample_conv2d(const Array& x, const Array& weight, const Array& bias);

/// Adds to dweight and dbias.
void upsample_conv2d_backward(const Array& x, const Array& weight, const Array& dy,
                              const Gradient& dx, const Array& dweight, const Array& dbias);

}  // namespace tapegrad::kernels
