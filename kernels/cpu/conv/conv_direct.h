#pragma once

#include "kernels/cpu/conv/patches.h"
#include "tapegrad/kernels/gradient.h"

// Convolutions of any shape, as products over listed patches. Activations are (N, C, D, H, W) with
// contiguous channels, and filters are (groups, D, H, W, inputs, outputs) with any strides.

namespace tapegrad::kernels {

/// The bias is contiguous (C) or absent.
void direct_conv(const Array& x, const Array& filters, const Array& bias, const Window& window,
                 const Gradient& y);

/// Adds to dfilters.
void direct_conv_weight_gradient(const Array& x, const Array& dy, const Window& window,
                                 const Array& dfilters);

}  // namespace tapegrad::kernels
