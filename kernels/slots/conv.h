#pragma once

#include <array>

#include "kernels/kernel.h"

namespace tapegrad::kernels {

/// Output position o with the kernel's tap k reads input o * stride - padding + k * dilation.
struct ConvGeometry {
  std::array<int64_t, 3> stride = {1, 1, 1};
  std::array<int64_t, 3> padding = {0, 0, 0};
  std::array<int64_t, 3> dilation = {1, 1, 1};
  int64_t groups = 1;
};

inline constexpr ConvGeometry same_size_3x3{.padding = {0, 1, 1}};

// Convolutions of every rank, transposed ones too, run on these three. Each array is
// (N, C, D, H, W) and not empty. A bias is (N, C), often with stride 0 for N, or absent.

/// What happens to a convolution's result before it is written. The arrays may be absent.
struct ConvEpilogue {
  Array bias = {};
  /// It is added, and may be the result's own array.
  Array residual = {};
  bool relu = false;
};

namespace slots {

/// (x, weight, bias, geometry, y)
extern constinit Kernel<Array, Array, ConvGeometry, Gradient> conv_forward;
/// (dy, weight, bias, geometry, dx): the bias is for a transposed convolution's forward.
extern constinit Kernel<Array, Array, ConvGeometry, Gradient> conv_input_gradient;
/// (x, dy, geometry, dweight to add to)
extern constinit Kernel<Array, ConvGeometry, Array> conv_weight_gradient;

/// (x, weight, geometry, epilogue, y) in one pass. It has no plain kernel.
extern constinit Kernel<Array, ConvGeometry, ConvEpilogue, Array> conv_with_epilogue;

}  // namespace slots

/// slots::conv_with_epilogue, or where that declines, its steps in turn.
void convolve(const Array& x, const Array& weight, const ConvGeometry& geometry,
              const ConvEpilogue& epilogue, const Array& y);

/// x with three spatial dimensions, of which the first ones are new and of size 1.
inline Array as_volume(Array x) {
  while (x.dim() < 5) x = x.unsqueeze(2);
  return x;
}

}  // namespace tapegrad::kernels
