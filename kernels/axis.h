#pragma once

#include <algorithm>
#include <array>

#include "core/arithmetic.h"

namespace tapegrad::kernels {

/// The inputs that make one output: `count` of them from `first` on, where one beyond an edge
/// stands for the edge.
template <class R>
struct Taps {
  int64_t first = 0;
  int64_t count = 0;
  /// Taps past the last of these have its weight.
  std::array<R, 4> weights{};

  TAPEGRAD_HD R weight(int64_t tap) const { return weights[tap < 3 ? tap : 3]; }
};

/// From `first` to `last` inclusive.
struct Stretch {
  int64_t first = 0;
  int64_t last = 0;
};

enum class Filter : uint8_t { nearest, linear, cubic, window, adaptive };

/// A linear map from `in` samples along one axis to `out`. Positions are found in integers, so the
/// forward and the backward agree on every tie.
struct Axis {
  Filter filter = Filter::nearest;
  int64_t in = 1;
  int64_t out = 1;
  // For Filter::window alone.
  int64_t kernel = 1;
  int64_t stride = 1;
  int64_t padding = 0;
  bool counts_padding = false;

  TAPEGRAD_HD int64_t clamped(int64_t input) const {
    return std::min(std::max(input, int64_t{0}), in - 1);
  }

  /// The inputs of a pool's output, less the padding.
  TAPEGRAD_HD Stretch window(int64_t output) const {
    if (filter == Filter::adaptive)
      return {output * in / out, ceil_div((output + 1) * in, out) - 1};
    const int64_t start = (output * stride) - padding;
    return {std::max(start, int64_t{0}), std::min(start + kernel, in) - 1};
  }

  template <class R>
  TAPEGRAD_HD Taps<R> taps(int64_t output) const {
    if (filter == Filter::window || filter == Filter::adaptive) {
      const Stretch inputs = window(output);
      const int64_t count = inputs.last - inputs.first + 1;
      const R share = 1 / R(counts_padding ? kernel : count);
      return {inputs.first, count, {share, share, share, share}};
    }

    // The output's centre lies `rest` / (2 out) past the input `below`, which may be -1.
    const int64_t position = (((2 * output) + 1) * in) + out;
    const int64_t below = (position / (2 * out)) - 1;
    const int64_t rest = position % (2 * out);
    if (filter == Filter::nearest) {
      return {below + (rest > out || (rest == out && below % 2 != 0) ? 1 : 0), 1, {1}};
    }
    const R t = R(rest) / R(2 * out);
    if (filter == Filter::linear) return {below, 2, {1 - t, t}};
    return {below - 1, 4, {cubic(1 + t), cubic(t), cubic(1 - t), cubic(2 - t)}};
  }

  /// A range that holds every output which reads `input`, and perhaps one more at each end.
  TAPEGRAD_HD Stretch readers(int64_t input) const {
    Stretch range;
    if (filter == Filter::window) {
      range = {ceil_div(input + padding - kernel + 1, stride), (input + padding) / stride};
    } else if (filter == Filter::adaptive) {
      range = {input * out / in, (input + 1) * out / in};
    } else {
      const int64_t width = taps<float>(0).count;
      range = {((((2 * input) + 1 - width) * out) - in) / (2 * in),
               ((((2 * input) + 1 + width) * out) - in) / (2 * in)};
    }
    return {std::max(range.first, int64_t{0}), std::min(range.last, out - 1)};
  }

  /// The share of `input` in `output`.
  template <class R>
  TAPEGRAD_HD R weight(int64_t output, int64_t input) const {
    const Taps<R> all = taps<R>(output);
    const int64_t own = input - all.first;
    const int64_t last = input == in - 1 ? all.count - 1 : std::min(own, all.count - 1);
    R sum = 0;
    for (int64_t tap = input == 0 ? 0 : std::max(own, int64_t{0}); tap <= last; ++tap) {
      sum += all.weight(tap);
    }
    return sum;
  }

 private:
  /// Keys' cubic with a = -0.75, at a distance from 0 to 2.
  template <class R>
  TAPEGRAD_HD static R cubic(R d) {
    const R a = -0.75;
    return d <= 1 ? ((((a + 2) * d) - (a + 3)) * d * d) + 1 : a * (d - 1) * (d - 2) * (d - 2);
  }
};

}  // namespace tapegrad::kernels
