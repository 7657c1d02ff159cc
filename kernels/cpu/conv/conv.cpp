#include "kernels/slots/conv.h"

#include <numeric>
#include <optional>

#include "kernels/cpu/conv/conv_direct.h"
#include "kernels/cpu/conv/winograd.h"
#include "kernels/cpu/gemm/matmul.h"
#include "kernels/dims.h"
#include "kernels/order.h"
#include "kernels/slots/resblock.h"
#include "kernels/slots/upsample_conv.h"

// Chooses the algorithm for each convolution, from its shapes alone, so that runs repeat.

namespace tapegrad::kernels {
namespace {

bool has_contiguous_channels(const Array& x) { return x.size(1) == 1 || x.stride(1) == 1; }

Array with_contiguous_channels(const Array& x) {
  return !x || has_contiguous_channels(x) ? x : to_channels_last(x);
}

template <class Write>
void write_contiguous_channels(const Gradient& out, const Write& write) {
  if (has_contiguous_channels(out.array)) {
    write(out);
  } else {
    write_in_order(out, channels_last(5), write);
  }
}

/// A weight as (groups, D, H, W, inputs, outputs).
Array as_filters(const Array& weight, int64_t groups) {
  Shape shape = weight.shape();
  shape[0] /= groups;
  shape.insert(0, groups);
  return weight.view(shape).permute({0, 3, 4, 5, 2, 1});
}

Window forward_window(const Array& weight, const ConvGeometry& g) {
  return {.taps = {weight.size(2), weight.size(3), weight.size(4)},
          .stride = g.stride,
          .start = {-g.padding[0], -g.padding[1], -g.padding[2]},
          .step = g.dilation};
}

/// Adds or writes a bias (N, C), or zeros if it is absent.
void put_bias(const Array& bias, const Gradient& y) {
  if (bias) {
    assign(as_volume(bias), y);
  } else if (!y.add) {
    fill(y.array, 0);
  }
}

/// x as `count` matrices with a row for each pixel, or absent if its strides do not allow that.
Array as_matrices(const Array& x, int64_t count) {
  const Shape shape = {count, x.numel() / x.size(1) / count, x.size(1)};
  return x.permute({0, 2, 3, 4, 1}).try_view(shape).value_or(Array());
}

/// Whether each pixel of y is the same one of x times a matrix. Thin ones have kernels of their
/// own.
bool is_pointwise(const Array& x, const Array& filters, const Window& window, const Array& y) {
  return window.tap_count() == 1 && window.start == std::array<int64_t, 3>{} &&
         window.stride == std::array<int64_t, 3>{1, 1, 1} && filters.size(0) == 1 &&
         std::min(x.size(1), y.size(1)) > 4 && x.shape().slice(2, 5) == y.shape().slice(2, 5);
}

Array only_tap(const Array& filters) { return filters.select(1, 0).select(1, 0).select(1, 0); }

bool convolve_pointwise(const Array& x, const Array& filters, const Window& window,
                        const ConvEpilogue& epilogue, const Array& y) {
  if (!is_pointwise(x, filters, window, y)) return false;
  const auto& [bias, residual, relu] = epilogue;
  const int64_t count = bias && bias.stride(0) != 0 ? x.size(0) : 1;
  const Matmul product = {.a = as_matrices(x, count),
                          .b = only_tap(filters).expand({count, x.size(1), y.size(1)}),
                          .c = as_matrices(y, count),
                          .bias = bias,
                          .addend = residual ? as_matrices(residual, count) : residual};
  if (relu || !product.a || !product.c || (residual && !product.addend)) return false;
  compute_matmul(product);
  return true;
}

void convolve(const Array& x, const Array& filters, const Array& bias, const Window& window,
              const Gradient& y) {
  if (convolve_pointwise(x, filters, window, {bias, y.add ? y.array : Array()}, y.array)) return;
  if (suits_winograd({x, window}, filters, y.array)) {
    winograd_conv({x, window}, filters, bias, y.add ? y.array : Array(), y.array);
  } else if (bias && bias.size(0) > 1 && bias.stride(0) != 0) {
    put_bias(bias, y);
    direct_conv(x, filters, {}, window, {y.array, true});
  } else {
    direct_conv(x, filters, bias ? contiguous(bias.select(0, 0)) : bias, window, y);
  }
}

bool conv_forward(const Array& x, const Array& weight, const Array& bias, const ConvGeometry& g,
                  const Gradient& y) {
  if (x.dtype() != float32) return false;
  write_contiguous_channels(y, [&](const Gradient& out) {
    convolve(with_contiguous_channels(x), as_filters(weight, g.groups), bias,
             forward_window(weight, g), out);
  });
  return true;
}

bool conv_with_epilogue(const Array& x, const Array& weight, const ConvGeometry& g,
                        const ConvEpilogue& epilogue, const Array& y) {
  return x.dtype() == float32 && convolve_pointwise(x, as_filters(weight, g.groups),
                                                    forward_window(weight, g), epilogue, y);
}

/// The positions of dx that leave the same remainder by the stride are a phase. Only every few taps
/// reach them, and with those they are a plain convolution of dy: no zeros are multiplied.
void convolve_phases(const Array& dy, const Array& filters, const Array& bias,
                     const ConvGeometry& g, const Gradient& dx, int axis = 0, Window window = {}) {
  if (axis == 3) return convolve(dy, filters, bias, window, dx);
  const int64_t stride = g.stride[axis];
  const int64_t size = dx.array.size(axis + 2);
  const int64_t taps = filters.size(axis + 1);
  const int64_t tap_step = stride / std::gcd(stride, g.dilation[axis]);
  for (int64_t phase = 0; phase < std::min(stride, size); ++phase) {
    const Gradient part(dx.array.narrow(axis + 2, phase, ceil_div(size - phase, stride), stride),
                        dx.add);
    const auto distance = [&](int64_t tap) {
      return phase + g.padding[axis] - (tap * g.dilation[axis]);
    };
    int64_t first = 0;
    while (first < taps && distance(first) % stride != 0) ++first;
    if (first == taps) {
      put_bias(bias, part);
      continue;
    }
    // The taps are taken last to first, so that they move forward over dy.
    const int64_t count = ceil_div(taps - first, tap_step);
    const int64_t last = first + ((count - 1) * tap_step);
    window.taps[axis] = count;
    window.stride[axis] = 1;
    window.start[axis] = distance(last) / stride;
    window.step[axis] = tap_step * g.dilation[axis] / stride;
    const Array own = reversed(filters.narrow(axis + 1, first, count, tap_step), axis + 1);
    convolve_phases(dy, own, bias, g, part, axis + 1, window);
  }
}

bool conv_input_gradient(const Array& dy, const Array& weight, const Array& bias,
                         const ConvGeometry& g, const Gradient& dx) {
  if (dy.dtype() != float32) return false;
  write_contiguous_channels(dx, [&](const Gradient& out) {
    convolve_phases(with_contiguous_channels(dy), as_filters(weight, g.groups).transpose(4, 5),
                    bias, g, out);
  });
  return true;
}

bool conv_weight_gradient(const Array& input, const Array& incoming, const ConvGeometry& g,
                          const Array& dweight) {
  if (input.dtype() != float32) return false;
  const Array x = with_contiguous_channels(input);
  const Array dy = with_contiguous_channels(incoming);
  const Array dfilters = as_filters(dweight, g.groups);
  const Window window = forward_window(dweight, g);
  const Array inputs = is_pointwise(x, dfilters, window, dy) ? as_matrices(x, 1) : Array();
  if (const Array outputs = inputs ? as_matrices(dy, 1) : Array()) {
    const Array sums = only_tap(dfilters);
    compute_matmul({.a = inputs.transpose(1, 2), .b = outputs, .c = sums, .addend = sums});
  } else if (suits_winograd({x, window}, dfilters, dy)) {
    winograd_weight_gradient({x, window}, dy, dfilters);
  } else {
    direct_conv_weight_gradient(x, dy, window, dfilters);
  }
  return true;
}

bool normalized_conv_forward(const Array& x, const Normalization& norm, const Array& weight,
                             const Array& bias, const Array& residual, const Array& y) {
  const Array filters = as_filters(weight, 1);
  const Window window = forward_window(weight, same_size_3x3);
  if (x.dtype() != float32 || !suits_winograd({x, window}, filters, y)) return false;
  winograd_conv({x, window, &norm}, filters, bias, residual, y);
  return true;
}

bool normalized_conv_weight_gradient(const Array& x, const Normalization& norm, const Array& dy,
                                     const Array& dweight) {
  const Array dfilters = as_filters(dweight, 1);
  const Window window = forward_window(dweight, same_size_3x3);
  if (x.dtype() != float32 || !suits_winograd({x, window}, dfilters, dy)) return false;
  winograd_weight_gradient({x, window, &norm}, with_contiguous_channels(dy), dfilters);
  return true;
}

/// The input of a scaled convolution with the result y, if Winograd suits that.
std::optional<WinogradInput> scaled_input(const Array& x, Scaling scaling, const Array& weight,
                                          const Array& filters, const Array& y) {
  WinogradInput input{.x = x, .window = forward_window(weight, same_size_3x3), .scaling = scaling};
  if (x.dtype() != float32 || !suits_winograd(input, filters, y)) return {};
  input.x = with_contiguous_channels(x);
  return input;
}

bool upsample_conv_forward(const Array& x, const Array& weight, const Array& bias, const Array& y) {
  const Array filters = as_filters(weight, 1);
  const auto input = scaled_input(x, Scaling::doubled_input, weight, filters, y);
  if (!input) return false;
  winograd_conv(*input, filters, bias, {}, y);
  return true;
}

bool upsample_conv_input_gradient(const Array& dy, const Array& weight, const Gradient& dx) {
  const Array transposed = as_filters(weight, 1).transpose(4, 5);
  const Array filters = reversed(reversed(transposed, 2), 3);
  const auto input = scaled_input(dy, Scaling::summed_output, weight, filters, dx.array);
  if (!input) return false;
  write_contiguous_channels(dx, [&](const Gradient& out) {
    winograd_conv(*input, filters, {}, out.add ? out.array : Array(), out.array);
  });
  return true;
}

bool upsample_conv_weight_gradient(const Array& x, const Array& dy, const Array& dweight) {
  const Array dfilters = as_filters(dweight, 1);
  const auto input = scaled_input(x, Scaling::doubled_input, dweight, dfilters, dy);
  if (!input) return false;
  winograd_weight_gradient(*input, with_contiguous_channels(dy), dfilters);
  return true;
}

const bool filled =
    slots::conv_forward.set_tuned(cpu, conv_forward) &&
    slots::conv_with_epilogue.set_tuned(cpu, conv_with_epilogue) &&
    slots::conv_input_gradient.set_tuned(cpu, conv_input_gradient) &&
    slots::conv_weight_gradient.set_tuned(cpu, conv_weight_gradient) &&
    slots::normalized_conv_forward.set_tuned(cpu, normalized_conv_forward) &&
    slots::normalized_conv_weight_gradient.set_tuned(cpu, normalized_conv_weight_gradient) &&
    slots::upsample_conv_forward.set_tuned(cpu, upsample_conv_forward) &&
    slots::upsample_conv_input_gradient.set_tuned(cpu, upsample_conv_input_gradient) &&
    slots::upsample_conv_weight_gradient.set_tuned(cpu, upsample_conv_weight_gradient);

}  // namespace
}  // namespace tapegrad::kernels
