#include "tapegrad/nn/conv.h"

#include <algorithm>

#include "kernels/checks.h"
#include "nn/sizes.h"
#include "tapegrad/autograd/ops/conv.h"
#include "tapegrad/autograd/ops/shape.h"

namespace tapegrad::nn {
namespace {

/// A layer's checked arguments, with one value for each axis.
struct Geometry {
  template <class Options>
  Geometry(const std::string& layer, int rank, int64_t in_channels, int64_t out_channels,
           const Dims& kernel_size, const Options& options)
      : kernel(kernels::Check(layer).per_axis("the kernel", kernel_size, rank, 1)),
        stride(kernels::Check(layer).per_axis("stride", options.stride, rank, 1)),
        dilation(kernels::Check(layer).per_axis("dilation", options.dilation, rank, 1)),
        before(kernels::Check(layer).per_axis("padding", options.padding.amounts, rank, 0)),
        after(before),
        rule(options.padding.rule == "valid" ? "" : options.padding.rule) {
    require_groups(layer, positive(layer, "in_channels", in_channels), options.groups);
    require_groups(layer, positive(layer, "out_channels", out_channels), options.groups);
    require(rule.empty() || rule == "same" || rule == "causal",
            R"({}: padding must be numbers, "same", "causal" or "valid", but is "{}")", layer,
            rule);
  }

  /// How many positions the kernel spans.
  int64_t reach(int axis) const { return (dilation[axis] * (kernel[axis] - 1)) + 1; }

  Shape weight_shape(int64_t first, int64_t second) const {
    Shape shape = kernel;
    shape.insert(0, second);
    shape.insert(0, first);
    return shape;
  }

  Shape kernel;
  Shape stride;
  Shape dilation;
  Shape before;
  Shape after;
  std::string rule;
};

bool all_zero(const Shape& values) { return std::ranges::count(values, 0) == values.size(); }

}  // namespace

Conv::Conv(int rank, int64_t in_channels, int64_t out_channels, const Dims& kernel,
           const ConvLayerOptions& options)
    : padding_mode_(options.padding_mode) {
  Geometry axes(text("Conv{}d", rank), rank, in_channels, out_channels, kernel, options);
  Shape inner = Shape::filled(rank, 0);
  for (int axis = rank - 1; axis >= 0; --axis) {
    if (!axes.rule.empty()) {
      const int64_t total = axes.reach(axis) - 1;
      axes.before[axis] = axes.rule == "causal" ? total : total / 2;
      axes.after[axis] = total - axes.before[axis];
    }
    // The kernel adds zeros for free, but only as many on one side as on the other.
    if (padding_mode_ == PadMode::constant) {
      inner[axis] = std::min(axes.before[axis], axes.after[axis]);
    }
    outer_padding_.push_back(axes.before[axis] - inner[axis]);
    outer_padding_.push_back(axes.after[axis] - inner[axis]);
  }
  if (all_zero(outer_padding_)) outer_padding_ = {};
  options_ = {
      .stride = axes.stride, .padding = inner, .dilation = axes.dilation, .groups = options.groups};
  initialize(axes.weight_shape(out_channels, in_channels / options.groups),
             kernels::conv_weight_order(rank + 2), options.bias ? out_channels : 0);
}

Tensor Conv::forward(const Tensor& x) const {
  const int rank = options_.stride.size();
  const auto convolve = rank == 1 ? conv1d : rank == 2 ? conv2d : conv3d;
  // A wrong rank is left for the convolution to explain.
  const bool pads = !outer_padding_.empty() && x.dim() == rank + 2;
  return convolve(pads ? pad(x, outer_padding_, padding_mode_) : x, next_weight(), bias, options_);
}

Conv1d::Conv1d(int64_t in_channels, int64_t out_channels, const Dims& kernel,
               const ConvLayerOptions& options)
    : Conv(1, in_channels, out_channels, kernel, options) {
  remember<Conv1d>(in_channels, out_channels, kernel, options);
}

Conv2d::Conv2d(int64_t in_channels, int64_t out_channels, const Dims& kernel,
               const ConvLayerOptions& options)
    : Conv(2, in_channels, out_channels, kernel, options) {
  remember<Conv2d>(in_channels, out_channels, kernel, options);
}

Conv3d::Conv3d(int64_t in_channels, int64_t out_channels, const Dims& kernel,
               const ConvLayerOptions& options)
    : Conv(3, in_channels, out_channels, kernel, options) {
  remember<Conv3d>(in_channels, out_channels, kernel, options);
}

ConvTranspose::ConvTranspose(int rank, int64_t in_channels, int64_t out_channels,
                             const Dims& kernel, const ConvTransposeLayerOptions& options)
    : WeightedLayer(1), crop_(Shape::filled(rank, 0)) {
  const std::string layer = text("ConvTranspose{}d", rank);
  Geometry axes(layer, rank, in_channels, out_channels, kernel, options);
  Shape extra = kernels::Check(layer).per_axis("output_padding", options.output_padding, rank, 0);
  if (!axes.rule.empty()) {
    require(all_zero(extra), R"({}: "{}" padding sets the output_padding, which is {})", layer,
            axes.rule, extra);
    for (int axis = 0; axis < rank; ++axis) {
      const int64_t excess = axes.reach(axis) - axes.stride[axis];
      // With a stride, an odd excess is evened out by output padding, which needs no crop.
      const int64_t half = (excess + (axes.stride[axis] > 1 ? 1 : 0)) / 2;
      axes.before[axis] = axes.rule == "causal" ? 0 : std::max<int64_t>(half, 0);
      const int64_t left_over = excess - (2 * axes.before[axis]);
      extra[axis] = std::max<int64_t>(-left_over, 0);
      crop_[axis] = std::max<int64_t>(left_over, 0);
    }
  }
  options_ = {.stride = axes.stride,
              .padding = axes.before,
              .output_padding = extra,
              .dilation = axes.dilation,
              .groups = options.groups};
  initialize(axes.weight_shape(in_channels, out_channels / options.groups),
             kernels::conv_weight_order(rank + 2), options.bias ? out_channels : 0);
}

Tensor ConvTranspose::forward(const Tensor& x) const {
  const auto convolve = crop_.size() == 1 ? conv_transpose1d : conv_transpose2d;
  Tensor y = convolve(x, next_weight(), bias, options_);
  for (int axis = 0; axis < crop_.size(); ++axis) {
    if (crop_[axis] > 0) y = y.slice(2 + axis, 0, -crop_[axis]);
  }
  return y;
}

ConvTranspose1d::ConvTranspose1d(int64_t in_channels, int64_t out_channels, const Dims& kernel,
                                 const ConvTransposeLayerOptions& options)
    : ConvTranspose(1, in_channels, out_channels, kernel, options) {
  remember<ConvTranspose1d>(in_channels, out_channels, kernel, options);
}

ConvTranspose2d::ConvTranspose2d(int64_t in_channels, int64_t out_channels, const Dims& kernel,
                                 const ConvTransposeLayerOptions& options)
    : ConvTranspose(2, in_channels, out_channels, kernel, options) {
  remember<ConvTranspose2d>(in_channels, out_channels, kernel, options);
}

}  // namespace tapegrad::nn
