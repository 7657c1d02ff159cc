#pragma once

#include "tapegrad/core/random.h"
#include "tapegrad/kernels/gradient.h"
#include "tapegrad/kernels/group_norm.h"

namespace tapegrad {

/// Everything that a resblock takes beside x, as Tensors, as Arrays or as their gradients:
///
///     h = conv3x3(silu(group_norm(x, gamma1, beta1)), weight1, bias1) + shift
///     h = group_norm(h, gamma2, beta2) * (1 + norm_scale) + norm_shift
///     y = conv3x3(dropout(silu(h)), weight2, bias2) + conv1x1(x, skip_weight, skip_bias)
///
/// The first six are required. `shift`, `norm_scale` and `norm_shift` are (N, C_out), (1, C_out)
/// or (C_out). Without a skip weight, x itself is added.
template <class T>
struct ResblockParameters {
  T gamma1 = {};
  T beta1 = {};
  T weight1 = {};
  T gamma2 = {};
  T beta2 = {};
  T weight2 = {};
  T bias1 = {};
  T bias2 = {};
  T shift = {};
  T skip_weight = {};
  T skip_bias = {};
  T norm_scale = {};
  T norm_shift = {};
};

struct ResblockOptions {
  int64_t groups = 32;
  double eps = 1e-5;
  double dropout = 0;
};

}  // namespace tapegrad

namespace tapegrad::kernels {

/// What is cheap to keep for the backward: the first convolution's result and the statistics.
struct ResblockState {
  Array hidden = {};
  Moments norm1 = {};
  Moments norm2 = {};
  /// On a GPU, also the inputs of the two convolutions. There, `hidden` lacks the shift.
  Array active1 = {};
  Array active2 = {};
};

struct ResblockResult {
  Array y = {};
  ResblockState state = {};
};

/// `draw` decides the dropout, and the backward needs the same one.
ResblockResult resblock(const Array& x, const ResblockParameters<Array>& parameters,
                        const ResblockOptions& options, const Draw& draw = {});

/// Adds to each of `dparameters` that is present. Without `state`, it works from x alone.
void resblock_backward(const Array& x, const ResblockParameters<Array>& parameters,
                       const ResblockOptions& options, const Array& dy, const Gradient& dx,
                       const ResblockParameters<Array>& dparameters,
                       const ResblockState& state = {}, const Draw& draw = {});

}  // namespace tapegrad::kernels
