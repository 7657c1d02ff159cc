#pragma once

#include "tapegrad/autograd/tensor.h"
#include "tapegrad/kernels/conv.h"

namespace tapegrad {

// The weight is (C_out, C_in / groups, ...).

Tensor conv1d(const Tensor& x, const Tensor& weight, const Tensor& bias = {},
              const ConvOptions& options = {});
Tensor conv2d(const Tensor& x, const Tensor& weight, const Tensor& bias = {},
              const ConvOptions& options = {});
Tensor conv3d(const Tensor& x, const Tensor& weight, const Tensor& bias = {},
              const ConvOptions& options = {});

/// conv2d(upsample_nearest_2x(x), weight, bias, {.padding = 1}) for a 3x3 weight, in less time and
/// memory.
Tensor upsample_conv2d(const Tensor& x, const Tensor& weight, const Tensor& bias = {});

// The weight is (C_in, C_out / groups, ...).

Tensor conv_transpose1d(const Tensor& x, const Tensor& weight, const Tensor& bias = {},
                        const ConvTransposeOptions& options = {});
Tensor conv_transpose2d(const Tensor& x, const Tensor& weight, const Tensor& bias = {},
                        const ConvTransposeOptions& options = {});

}  // namespace tapegrad
