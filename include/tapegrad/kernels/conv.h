#pragma once

#include "tapegrad/kernels/gradient.h"

namespace tapegrad {

/// Each option is one value for all spatial dimensions, or one for each.
struct ConvOptions {
  Dims stride = 1;
  Dims padding = 0;
  Dims dilation = 1;
  int64_t groups = 1;
  /// Applies ReLU to the result, which a GPU does in the same pass.
  bool relu = false;
};

struct ConvTransposeOptions {
  Dims stride = 1;
  Dims padding = 0;
  Dims output_padding = 0;
  Dims dilation = 1;
  int64_t groups = 1;
};

}  // namespace tapegrad

// x is (N, C, ...) with one to three spatial dimensions, and results are channels-last.

namespace tapegrad::kernels {

/// The weight is (C_out, C_in / groups, ...), and the bias (C_out) or absent. The backward kernels
/// take the gradient of the result before any ReLU.
Array conv(const Array& x, const Array& weight, const Array& bias, const ConvOptions& options);
void conv_backward_input(const Array& dy, const Array& weight, const ConvOptions& options,
                         const Gradient& dx);
/// Adds to dweight.
void conv_backward_weight(const Array& x, const Array& dy, const ConvOptions& options,
                          const Array& dweight);
/// Adds to dbias. It serves transposed convolutions too.
void conv_backward_bias(const Array& dy, const Array& dbias);

/// The weight is (C_in, C_out / groups, ...).
Array conv_transpose(const Array& x, const Array& weight, const Array& bias,
                     const ConvTransposeOptions& options);
void conv_transpose_backward_input(const Array& dy, const Array& weight,
                                   const ConvTransposeOptions& options, const Gradient& dx);
/// Adds to dweight.
void conv_transpose_backward_weight(const Array& x, const Array& dy,
                                    const ConvTransposeOptions& options, const Array& dweight);

/// The memory order in which the kernels read a weight of `rank` dimensions fastest. Any will do.
Shape conv_weight_order(int rank);

}  // namespace tapegrad::kernels
