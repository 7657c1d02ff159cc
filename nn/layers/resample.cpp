#include "tapegrad/nn/resample.h"

#include "core/check.h"
#include "tapegrad/autograd/ops/conv.h"
#include "tapegrad/autograd/ops/image.h"
#include "tapegrad/autograd/ops/pool.h"
#include "tapegrad/autograd/ops/resample.h"
#include "tapegrad/autograd/ops/shape.h"

namespace tapegrad::nn {
namespace {

Tensor resized(const Tensor& x, double factor, Interpolation mode) {
  require(x.dim() == 3 || x.dim() == 4, "Upsample: x must be (N, C, L) or (N, C, H, W), but is {}",
          x.array());
  const auto size = [&](int dim) {
    return static_cast<int64_t>(static_cast<double>(x.size(dim)) * factor);
  };
  if (x.dim() == 3) return resample1d(x, size(2), mode);
  if (factor == 2 && mode == Interpolation::nearest) return upsample_nearest_2x(x);
  if (factor == 2 && mode == Interpolation::bilinear) return upsample_bilinear_2x(x);
  return interp2d(x, {size(2), size(3)}, mode);
}

}  // namespace

Upsample::Upsample(double factor, Interpolation mode)
    : Lambda([=](const Tensor& x) { return resized(x, factor, mode); }) {
  constexpr double most = 1 << 20;
  require(factor > 0 && factor <= most,
          "Upsample: the factor must be above 0 and at most {}, but is {}", most, factor);
  remember<Upsample>(factor, mode);
}

MaxPool2d::MaxPool2d(const Dims& kernel, const MaxPoolOptions& options)
    : Lambda([=](const Tensor& x) { return max_pool2d(x, kernel, options); }) {
  remember<MaxPool2d>(kernel, options);
}

AvgPool1d::AvgPool1d(const Dims& kernel, const AvgPoolOptions& options)
    : Lambda([=](const Tensor& x) { return avg_pool1d(x, kernel, options); }) {
  remember<AvgPool1d>(kernel, options);
}

AvgPool2d::AvgPool2d(const Dims& kernel, const AvgPoolOptions& options)
    : Lambda([=](const Tensor& x) { return avg_pool2d(x, kernel, options); }) {
  remember<AvgPool2d>(kernel, options);
}

AdaptiveAvgPool2d::AdaptiveAvgPool2d(const Dims& size)
    : Lambda([=](const Tensor& x) { return adaptive_avg_pool2d(x, size); }) {
  remember<AdaptiveAvgPool2d>(size);
}

PixelShuffle::PixelShuffle(int64_t factor)
    : Lambda([=](const Tensor& x) { return pixel_shuffle(x, factor); }) {
  remember<PixelShuffle>(factor);
}

PixelUnshuffle::PixelUnshuffle(int64_t factor)
    : Lambda([=](const Tensor& x) { return pixel_unshuffle(x, factor); }) {
  remember<PixelUnshuffle>(factor);
}

Upsample2d::Upsample2d(int64_t channels)
    : conv(add("conv", Conv2d(channels, channels, 3, {.padding = 1}))) {
  remember<Upsample2d>(channels);
}

Tensor Upsample2d::forward(const Tensor& x) const {
  if (conv.has_hooks()) return conv(upsample_nearest_2x(x));
  return upsample_conv2d(x, conv.next_weight(), conv.bias);
}

Downsample2d::Downsample2d(int64_t channels, const Downsample2dOptions& options)
    : conv(add("conv", Conv2d(channels, channels, 3, {.stride = 2, .padding = options.padding}))),
      pads_the_end_(options.padding == 0) {
  remember<Downsample2d>(channels, options);
}

Tensor Downsample2d::forward(const Tensor& x) const {
  return conv(pads_the_end_ ? pad(x, {0, 1, 0, 1}) : x);
}

}  // namespace tapegrad::nn
