#include "tapegrad/nn/convnext.h"

#include "kernels/dims.h"
#include "nn/sizes.h"
#include "tapegrad/autograd/ops/activations.h"
#include "tapegrad/autograd/ops/arithmetic.h"
#include "tapegrad/autograd/ops/factories.h"
#include "tapegrad/autograd/ops/random.h"

namespace tapegrad::nn {
namespace {

int64_t intermediate_width(int64_t channels, const ConvNeXtOptions& options) {
  if (options.intermediate_channels == 0) return 4 * channels;
  return positive("ConvNeXtBlock", "intermediate_channels", options.intermediate_channels);
}

}  // namespace

ConvNeXtBlock::ConvNeXtBlock(int rank, int64_t channels, const ConvNeXtOptions& options)
    : dwconv(add_depthwise(rank, positive("ConvNeXtBlock", "channels", channels), options.kernel)),
      norm(add("norm", LayerNorm(channels, {.eps = 1e-6}))),
      pwconv1(add("pwconv1", Linear(channels, intermediate_width(channels, options)))),
      pwconv2(add("pwconv2", Linear(intermediate_width(channels, options), channels))),
      gamma(add_parameter(
          "gamma", options.layer_scale != 0 ? full({channels}, options.layer_scale) : Tensor())),
      rank_(rank),
      drop_path_(probability("ConvNeXtBlock", "drop_path", options.drop_path)) {}

Conv& ConvNeXtBlock::add_depthwise(int rank, int64_t channels, int64_t kernel) {
  const ConvLayerOptions depthwise = {.padding = "same", .groups = channels};
  if (rank == 1) return add("dwconv", Conv1d(channels, channels, kernel, depthwise));
  return add("dwconv", Conv2d(channels, channels, kernel, depthwise));
}

Tensor ConvNeXtBlock::forward(const Tensor& x) const {
  const int64_t channels = norm.weight.numel();
  require(x.dim() == rank_ + 2 && x.size(1) == channels,
          "ConvNeXtBlock: x must be (N, {}, {}), but is {}", channels, rank_ == 1 ? "L" : "H, W",
          x.array());
  // A convolution's result is channels-last, so neither permutation moves any values.
  Tensor h = pwconv2(gelu(pwconv1(norm(dwconv(x).permute(channels_last(x.dim()))))));
  if (gamma.defined()) h = h * gamma.to(h.dtype());
  if (drop_path_ > 0 && training()) {
    const Shape samples = kernels::with_size(Shape::filled(x.dim(), 1), 0, x.size(0));
    h = h * dropout(ones(samples, h.options()), drop_path_);
  }
  return h.permute(rank_ == 1 ? Shape{0, 2, 1} : Shape{0, 3, 1, 2}) + x;
}

ConvNeXtBlock1d::ConvNeXtBlock1d(int64_t channels, const ConvNeXtOptions& options)
    : ConvNeXtBlock(1, channels, options) {
  remember<ConvNeXtBlock1d>(channels, options);
}

ConvNeXtBlock2d::ConvNeXtBlock2d(int64_t channels, const ConvNeXtOptions& options)
    : ConvNeXtBlock(2, channels, options) {
  remember<ConvNeXtBlock2d>(channels, options);
}

}  // namespace tapegrad::nn
