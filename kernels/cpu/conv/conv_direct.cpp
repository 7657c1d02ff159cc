#include "kernels/cpu/conv/conv_direct.h"

#include "kernels/cpu/conv/conv_thin.h"
#include "kernels/cpu/gemm/gemm.h"
#include "kernels/cpu/gemm/pairs.h"
#include "kernels/order.h"
#include "tapegrad/kernels/sum.h"

namespace tapegrad::kernels {
namespace {

/// How a convolution is computed, which follows from its channels alone.
struct Method {
  enum Kind : uint8_t { product, dot, depthwise };

  explicit Method(const Array& filters)
      : groups(filters.size(0)), inputs(filters.size(4)), outputs(filters.size(5)) {
    if (groups > 1 && inputs == 1 && outputs == 1) {
      kind = depthwise;
      inputs = outputs = groups;
      groups = 1;
    } else if (outputs <= 4) {
      kind = dot;
    }
    gather = kind != depthwise && inputs <= 4;
  }

  /// The filters with their dimensions in the order that this method keeps in memory.
  Array ordered(const Array& filters) const {
    if (kind == depthwise) return filters.transpose(0, 5);
    return kind == dot ? filters.permute({0, 5, 1, 2, 3, 4}) : filters;
  }

  Kind kind = product;
  int64_t groups;
  int64_t inputs;
  int64_t outputs;
  bool gather = false;
};

int64_t pixel_count(const Array& y) { return y.numel() / y.size(1); }

/// Calls visit(group) with `patches` set to each batch of `pixels` in turn.
template <class Visit>
void for_patches(Patches& patches, Range pixels, const Method& method, const Visit& visit) {
  for (int64_t first = pixels.begin; first < pixels.end; first += Patches::capacity) {
    for (int64_t group = 0; group < method.groups; ++group) {
      patches.find({first, std::min(first + Patches::capacity, pixels.end)}, group * method.inputs);
      visit(group, first);
    }
  }
}

/// Where the next batch of pixels lies, if x is dense and the present one starts at `first`.
std::span<const float> next_pixels(const Array& x, const float* first) {
  const int64_t length = Patches::capacity * x.size(1);
  return {first + length, static_cast<size_t>(length)};
}

/// Only products can share their columns between threads.
Split split_pixels(const Array& y, const Array& filters, const Method& method, int64_t enough) {
  return Split({.rows = pixel_count(y),
                .enough_rows = enough,
                .columns = method.outputs,
                .column_unit = method.kind == Method::product ? 2 * vector_lanes() : method.outputs,
                .cost = 8 + (filters.numel() / 8)});
}

void convolve_directly(const Array& x, const Array& filters, const Array& bias,
                       const Window& window, const Gradient& y, bool in_pairs) {
  const Method method(filters);
  const bool is_product = method.kind == Method::product;
  const Array packed = is_product ? packed_rows(filters) : contiguous(method.ordered(filters));
  const int64_t row = is_product ? round_up(method.outputs, vector_lanes()) : method.outputs;
  const Split split = split_pixels(y.array, filters, method, gemm_row_multiple);
  split.each([&](const Split::Task& task) {
    const Range columns = task.columns;
    Patches patches(x, y.array, window, method.inputs, method.gather);
    for_patches(patches, task.rows, method, [&](int64_t group, int64_t) {
      const int64_t channel = (group * method.outputs) + columns.begin;
      const float* weights = packed.data<float>() + (group * packed.stride(0)) + columns.begin;
      const float* biases = bias ? bias.data<float>() + channel : nullptr;
      float* out = y.array.data<float>() + channel;
      if (method.kind == Method::depthwise) {
        depthwise_patches(patches, weights, biases, out, y.add);
      } else if (method.kind == Method::dot) {
        dot_patches(patches, weights, method.outputs, biases, out, y.add);
      } else {
        gemm(ListedRows{patches.starts(0), Patches::capacity, patches.pieces()},
             {.rows = patches.size(),
              .columns = columns.size(),
              .depth = patches.depth(),
              .b = weights,
              .b_stride = row,
              .c = out,
              .c_offsets = patches.outputs(),
              .bias = biases,
              .addend = y.add ? out : nullptr,
              .in_pairs = in_pairs,
              .upcoming = {next_pixels(x, patches.starts(patches.pieces() - 1)[0]),
                           next_pixels(y.array, out + patches.outputs()[0])}});
      }
    });
  });
}

void sum_filters(const Array& x, const Array& dy, const Window& window, const Array& dfilters,
                 bool in_pairs) {
  const Method method(dfilters);
  const Array incoming =
      method.kind != Method::product
          ? dy
          : padded_rows(reshape(dy.permute({0, 2, 3, 4, 1}),
                                {pixel_count(dy), method.groups, method.outputs}));
  // Tasks that share the pixels each sum into filters of their own, which must stay small beside
  // dy.
  const Split split = split_pixels(dy, dfilters, method,
                                   std::max(2 * Patches::capacity, dfilters.numel() / dy.size(1)));
  const Array target = method.ordered(dfilters);
  Shape shape = target.shape();
  shape.insert(0, split.row_parts());
  const bool in_place = split.row_parts() == 1 && target.is_contiguous();
  const Array sums = in_place ? target.unsqueeze(0) : zeros(shape);

  const int64_t per_group = dfilters.numel() / method.groups;
  split.each([&](const Split::Task& task) {
    const Range columns = task.columns;
    float* own = sums.select(0, task.row_part).data<float>();
    Patches patches(x, dy, window, method.inputs, method.gather);
    for_patches(patches, task.rows, method, [&](int64_t group, int64_t first) {
      float* out = own + (group * per_group);
      const float* from = incoming.data<float>();
      if (method.kind == Method::depthwise) return depthwise_patches_backward(patches, from, out);
      if (method.kind == Method::dot) {
        return dot_patches_backward(patches, from + (group * method.outputs), method.outputs, out);
      }
      for (int64_t piece = 0; piece < patches.pieces(); ++piece) {
        float* tap = out + (piece * patches.depth() * method.outputs) + columns.begin;
        gemm(ListedColumns{patches.starts(piece)},
             {.rows = patches.depth(),
              .columns = columns.size(),
              .depth = patches.size(),
              .b = from + (first * incoming.stride(0)) + (group * incoming.stride(1)) +
                   columns.begin,
              .b_stride = incoming.stride(0),
              .c = tap,
              .c_stride = method.outputs,
              .addend = tap,
              .in_pairs = in_pairs,
              .upcoming = {next_pixels(x, patches.starts(patches.pieces() - 1)[0]),
                           next_pixels(dy, from + (first * incoming.stride(0)))}});
      }
    });
  });
  if (!in_place) sum_to(sums, {target, true});
}

bool suits_pairs(const Array& y, const Array& filters) {
  return filters.size(0) == 1 &&
         takes_pairs(pixel_count(y), filters.size(5), filters.numel() / filters.size(5));
}

}  // namespace

void direct_conv(const Array& x, const Array& filters, const Array& bias, const Window& window,
                 const Gradient& y) {
  if (x.size(1) % 2 != 0 || !suits_pairs(y.array, filters)) {
    return convolve_directly(x, filters, bias, window, y, false);
  }
  convolve_directly(to_channels_last(paired(x, 1)), paired(filters, 4), bias, window, y, true);
}

void direct_conv_weight_gradient(const Array& x, const Array& dy, const Window& window,
                                 const Array& dfilters) {
  if (x.size(0) % 2 != 0 || !suits_pairs(dy, dfilters)) {
    return sum_filters(x, dy, window, dfilters, false);
  }
  // The sum runs over samples as well as pixels, and two samples pair up under any window.
  sum_filters(to_channels_last(paired(x, 0)), to_channels_last(paired(dy, 0)), window, dfilters,
              true);
}

}  // namespace tapegrad::kernels
