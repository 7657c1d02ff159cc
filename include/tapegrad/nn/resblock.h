#pragma once

#include "tapegrad/kernels/resblock.h"
#include "tapegrad/nn/conv.h"
#include "tapegrad/nn/linear.h"
#include "tapegrad/nn/norm.h"

namespace tapegrad::nn {

struct ResBlockLayerOptions {
  /// The width of the embedding that forward takes, or 0 for none.
  int64_t time_channels = 0;
  int64_t groups = 32;
  double eps = 1e-5;
  double dropout = 0;
  /// The embedding scales and shifts the second norm's result, instead of shifting its input.
  bool scale_shift = false;
};

/// The residual block of diffusion models, on the fused resblock op and with diffusers' names.
class ResBlock : public Layer {
 public:
  ResBlock(int64_t in_channels, int64_t out_channels, const ResBlockLayerOptions& options = {});

  /// `time` is (N, time_channels), or (1, time_channels) for all. The block only projects it, so
  /// apply SiLU to it once beforehand.
  Tensor forward(const Tensor& x, const Tensor& time) const;
  Tensor forward(const Tensor& x) const override { return forward(x, {}); }
  Tensor operator()(const Tensor& x, const Tensor& time = {}) const {
    return call(x, [&](const Tensor& h) { return forward(h, time); });
  }

  GroupNorm& norm1;
  Conv2d& conv1;
  /// Null without time channels.
  Linear* time_emb_proj;
  GroupNorm& norm2;
  Conv2d& conv2;
  /// Null if the number of channels stays the same.
  Conv2d* conv_shortcut;

 private:
  /// The same through each child's own call, so that their hooks run.
  Tensor unfused(const Tensor& x, const ResblockParameters<Tensor>& time) const;

  ResBlockLayerOptions options_;
};

}  // namespace tapegrad::nn
