#include "tapegrad/kernels/conv.h"

#include "kernels/checks.h"
#include "kernels/order.h"
#include "kernels/slots/conv.h"
#include "tapegrad/kernels/elementwise.h"
#include "tapegrad/kernels/sum.h"

namespace tapegrad::kernels {

TAPEGRAD_SLOT(conv_forward);
TAPEGRAD_SLOT(conv_input_gradient);
TAPEGRAD_SLOT(conv_weight_gradient);
TAPEGRAD_SLOT(conv_with_epilogue);

namespace {

/// A convolution of x with a weight, checked, with the shape of its result.
class Convolution {
 public:
  Convolution(const Array& x, const Array& weight, const ConvOptions& options)
      : Convolution(forward_names, x, weight, options) {
    check_.that(weight.size(0) % options.groups == 0,
                "{} groups do not divide the {} output channels of weight {}", options.groups,
                weight.size(0), weight);
    check_.that(x.size(1) % options.groups == 0 && x.size(1) / options.groups == weight.size(1),
                "weight {} takes {} input channels, but x {} has {}", weight,
                weight.size(1) * options.groups, x, x.size(1));
    result_ = {x.size(0), weight.size(0)};
    for (int dim = 2; dim < x.dim(); ++dim) {
      const int axis = dim + 3 - x.dim();
      const int64_t padded = x.size(dim) + (2 * geometry_.padding[axis]);
      const int64_t reach = ((weight.size(dim) - 1) * geometry_.dilation[axis]) + 1;
      check_.that(reach <= padded,
                  "weight {} spans {} positions, but x {} has only {} with its padding", weight,
                  reach, x, padded);
      result_.push_back(((padded - reach) / geometry_.stride[axis]) + 1);
    }
  }

  Convolution(const Array& x, const Array& weight, const ConvTransposeOptions& options)
      : Convolution(transposed_names, x, weight,
                    {options.stride, options.padding, options.dilation, options.groups}) {
    check_.that(x.size(1) == weight.size(0), "weight {} takes {} input channels, but x {} has {}",
                weight, weight.size(0), x, x.size(1));
    check_.that(x.size(1) % options.groups == 0, "{} groups do not divide the {} channels of x {}",
                options.groups, x.size(1), x);
    const Shape extra = check_.per_axis("output_padding", options.output_padding, x.dim() - 2, 0);
    result_ = {x.size(0), weight.size(1) * options.groups};
    for (int dim = 2; dim < x.dim(); ++dim) {
      const int axis = dim + 3 - x.dim();
      check_.that(extra[dim - 2] < std::max(geometry_.stride[axis], geometry_.dilation[axis]),
                  "output_padding {} must be below the stride {} or the dilation {}", extra,
                  options.stride, options.dilation);
      const int64_t size = ((x.size(dim) - 1) * geometry_.stride[axis]) + extra[dim - 2] + 1 +
                           ((weight.size(dim) - 1) * geometry_.dilation[axis]) -
                           (2 * geometry_.padding[axis]);
      check_.that(size > 0, "padding {} leaves nothing of x {} with weight {}", options.padding, x,
                  weight);
      result_.push_back(size);
    }
  }

  template <class Slot>
  Array forward(const Slot& slot, const Array& x, const Array& weight, const Array& bias) const {
    check_.parameter("bias", bias, {result_[1]}, x);
    Array y = empty_channels_last(result_, x);
    if (y.numel() > 0) {
      slot(as_volume(x), as_volume(weight), bias ? bias.expand(result_.slice(0, 2)) : bias,
           geometry_, as_volume(y));
    }
    return y;
  }

  template <class Slot>
  void backward_input(const Slot& slot, const Array& dy, const Array& weight,
                      const Gradient& dx) const {
    check_.incoming(dy, result_, dx.array);
    if (dy.numel() == 0) return;
    slot(as_volume(dy), as_volume(weight), {}, geometry_, {as_volume(dx.array), dx.add});
  }

  void check_incoming(const Array& dy, const Array& x) const { check_.incoming(dy, result_, x); }

  /// `wide` is the side that the weight slides over: x, or dy for a transposed convolution.
  void backward_weight(const Array& wide, const Array& narrow, const Array& dweight) const {
    if (wide.numel() == 0) return;
    slots::conv_weight_gradient(as_volume(wide), as_volume(narrow), geometry_, as_volume(dweight));
  }

 private:
  using Names = std::array<const char*, 4>;
  static constexpr Names forward_names = {"conv", "conv1d", "conv2d", "conv3d"};
  static constexpr Names transposed_names = {"conv_transpose", "conv_transpose1d",
                                             "conv_transpose2d", "conv_transpose3d"};

  Convolution(const Names& names, const Array& x, const Array& weight, const ConvOptions& options)
      : check_(names[x.dim() >= 3 && x.dim() <= 5 ? x.dim() - 2 : 0]) {
    check_.floats("x", x);
    const int rank = x.dim() - 2;
    check_.that(rank >= 1 && rank <= 3, "x must have 3 to 5 dimensions, but is {}", x);
    check_.floats("weight", weight, x.dim());
    check_.parameter("weight", weight, weight.shape(), x);
    check_.that(weight.numel() > 0, "weight {} must not be empty", weight);
    check_.that(x.shape().slice(1, x.dim()).numel() > 0, "x {} may be empty only in its batch", x);
    geometry_.groups = check_.per_axis("groups", {options.groups}, 1, 1)[0];
    const auto place = [&](std::array<int64_t, 3>& axes, const Shape& values) {
      std::copy(values.begin(), values.end(), axes.end() - rank);
    };
    place(geometry_.stride, check_.per_axis("stride", options.stride, rank, 1));
    place(geometry_.padding, check_.per_axis("padding", options.padding, rank, 0));
    place(geometry_.dilation, check_.per_axis("dilation", options.dilation, rank, 1));
  }

  Check check_;
  ConvGeometry geometry_;
  Shape result_;
};

}  // namespace

void convolve(const Array& x, const Array& weight, const ConvGeometry& geometry,
              const ConvEpilogue& epilogue, const Array& y) {
  if (slots::conv_with_epilogue.try_tuned(x, weight, geometry, epilogue, y)) return;
  const auto& [bias, residual, relu] = epilogue;
  if (residual && residual.storage() != y.storage()) copy(residual, y);
  slots::conv_forward(x, weight, bias, geometry, {y, residual.defined()});
  if (relu) elementwise_into({.function = Function::relu}, y, {}, y);
}

Array conv(const Array& x, const Array& weight, const Array& bias, const ConvOptions& options) {
  const auto finished = [&](const Array& volume, const Array& filters, const Array& biases,
                            const ConvGeometry& geometry, const Array& y) {
    convolve(volume, filters, geometry, {.bias = biases, .relu = options.relu}, y);
  };
  return Convolution(x, weight, options).forward(finished, x, weight, bias);
}

void conv_backward_input(const Array& dy, const Array& weight, const ConvOptions& options,
                         const Gradient& dx) {
  if (!dx) return;
  Convolution(dx.array, weight, options).backward_input(slots::conv_input_gradient, dy, weight, dx);
}

void conv_backward_weight(const Array& x, const Array& dy, const ConvOptions& options,
                          const Array& dweight) {
  if (!dweight) return;
  const Convolution convolution(x, dweight, options);
  convolution.check_incoming(dy, x);
  convolution.backward_weight(x, dy, dweight);
}

void conv_backward_bias(const Array& dy, const Array& dbias) {
  if (!dbias) return;
  const Check check("conv");
  check.floats("dy", dy);
  check.that(dy.dim() >= 2, "dy must be (N, C, ...), but is {}", dy);
  check.parameter("dbias", dbias, {dy.size(1)}, dy);
  Array sums = dbias;
  while (sums.dim() < dy.dim() - 1) sums = sums.unsqueeze(1);
  sum_to(dy, {sums, true});
}

Array conv_transpose(const Array& x, const Array& weight, const Array& bias,
                     const ConvTransposeOptions& options) {
  return Convolution(x, weight, options).forward(slots::conv_input_gradient, x, weight, bias);
}

void conv_transpose_backward_input(const Array& dy, const Array& weight,
                                   const ConvTransposeOptions& options, const Gradient& dx) {
  if (!dx) return;
  Convolution(dx.array, weight, options).backward_input(slots::conv_forward, dy, weight, dx);
}

void conv_transpose_backward_weight(const Array& x, const Array& dy,
                                    const ConvTransposeOptions& options, const Array& dweight) {
  if (!dweight) return;
  const Convolution convolution(x, dweight, options);
  convolution.check_incoming(dy, x);
  convolution.backward_weight(dy, x, dweight);
}

Shape conv_weight_order(int rank) {
  // Tap, then input channel, then output channel: each tap is a matrix that pixels multiply.
  Shape order = row_major(rank).slice(2, rank);
  order.push_back(1);
  order.push_back(0);
  return order;
}

}  // namespace tapegrad::kernels
