#pragma once

#include "kernels/cpu/conv/patches.h"

// Convolutions whose output channels would leave a product's vectors mostly empty. Their vectors
// run along the input channels instead. A filter is as long as a patch, and contiguous.

namespace tapegrad::kernels {

/// The few output channels of each pixel, as the dot product of its patch with each filter.
void dot_patches(const Patches& patches, const float* filters, int64_t count, const float* bias,
                 float* y, bool add);
/// Adds to the gradient of those filters.
void dot_patches_backward(const Patches& patches, const float* dy, int64_t count, float* dfilters);

/// Each channel of each pixel from that channel of its patch alone.
void depthwise_patches(const Patches& patches, const float* filter, const float* bias, float* y,
                       bool add);
void depthwise_patches_backward(const Patches& patches, const float* dy, float* dfilter);

}  // namespace tapegrad::kernels
