#pragma once

#include <array>
#include <vector>

#include "kernels/cpu/split.h"
#include "tapegrad/core/array.h"

namespace tapegrad::kernels {

/// A convolution without gaps: along each axis, output o with tap t reads the input at
/// o * stride + start + t * step, or zero outside. A transposed one is one of these for each phase.
struct Window {
  std::array<int64_t, 3> taps = {};
  std::array<int64_t, 3> stride = {};
  std::array<int64_t, 3> start = {};
  std::array<int64_t, 3> step = {};

  int64_t tap_count() const { return taps[0] * taps[1] * taps[2]; }
};

/// For a batch of output pixels, where the inputs under each tap lie. This list of pointers takes
/// the place of an im2col buffer.
class Patches {
 public:
  static constexpr int64_t capacity = 96;

  /// x and y are (N, C, D, H, W) with contiguous channels, of which a patch takes `channels`. With
  /// `gather`, each patch is copied together, which suits inputs with very few channels.
  Patches(const Array& x, const Array& y, const Window& window, int64_t channels, bool gather);

  /// Lists the pixels of y in `pixels`, at most `capacity`, for the channels from `first_channel`.
  void find(Range pixels, int64_t first_channel);

  int64_t size() const { return size_; }
  /// A patch is this many pieces of depth() floats each.
  int64_t pieces() const { return gather_ ? 1 : window_.tap_count(); }
  int64_t depth() const { return gather_ ? window_.tap_count() * channels_ : channels_; }
  /// Where this piece of each patch starts. The lists of the pieces lie `capacity` apart.
  const float* const* starts(int64_t piece) const { return &starts_[piece * capacity]; }
  /// Where each pixel lies in y.
  const int64_t* outputs() const { return outputs_.data(); }

 private:
  /// Calls visit(tap, first input, inside) for `count` pixels of one row of y, of which those in
  /// `inside` read the input, one after another from the first.
  template <class Visit>
  void for_taps(const float* sample, const std::array<int64_t, 3>& pixel, int64_t count,
                const Visit& visit) const;
  void list(const float* sample, const std::array<int64_t, 3>& pixel, int64_t count);
  void gather(const float* sample, const std::array<int64_t, 3>& pixel, int64_t count);

  const float* x_;
  Layout in_;
  Layout out_;
  Window window_;
  int64_t channels_;
  bool gather_;
  int64_t size_ = 0;
  /// For each tap along the width, the outputs that read the input through it.
  std::vector<Range> reach_;
  /// The gathered patches, or the zeros that stand for a pixel outside.
  std::vector<float> values_;
  std::vector<const float*> starts_;
  std::array<int64_t, capacity> outputs_{};
};

}  // namespace tapegrad::kernels
