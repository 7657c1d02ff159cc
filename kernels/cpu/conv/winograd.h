#pragma once

#include "kernels/cpu/conv/patches.h"
#include "kernels/slots/group_norm.h"

// Winograd's F(6, 3) or F(4, 4) along the width, or F(4x4, 3x3) over the plane, which take under a
// half and a quarter of the multiplications. Arrays are as in conv_direct.h.

namespace tapegrad::kernels {

/// For 3x3 filters with a padding of 1: x stands for an input with each pixel doubled along both
/// sides, or y for the sums of each 2x2 outputs, which is the gradient of that.
enum class Scaling : uint8_t { none, doubled_input, summed_output };

/// The input of a convolution. If `norm` is set, x is dense and is normalised as it is read, and
/// the window's steps are 1.
struct WinogradInput {
  Array x;
  Window window;
  const Normalization* norm = nullptr;
  Scaling scaling = Scaling::none;
};

/// Whether these can compute a convolution with the result y, and faster than the direct ones.
bool suits_winograd(const WinogradInput& input, const Array& filters, const Array& y);

/// y = the convolution + bias (N, C) + residual, where those are present. y may be the residual.
void winograd_conv(const WinogradInput& input, const Array& filters, const Array& bias,
                   const Array& residual, const Array& y);

/// Adds to dfilters.
void winograd_weight_gradient(const WinogradInput& input, const Array& dy, const Array& dfilters);

}  // namespace tapegrad::kernels
