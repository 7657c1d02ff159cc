#pragma once

#include "kernels/cpu/conv/winograd.h"
#include "kernels/cpu/split.h"

namespace tapegrad::kernels {

/// What takes one tile or filter to Winograd's points and back, for some of its channels. Its
/// pixels or taps are listed row by row, and what lies `ahead` floats past each is fetched
/// meanwhile. The points lie `point_stride` apart from `row` on, and hold whole vectors.
struct Transforms {
  using ToPoints = void (*)(const float* const* pixels, int64_t ahead, int64_t channels, float* row,
                            int64_t point_stride);
  /// It also adds a bias and the listed addends, if there are any.
  using FromPoints = void (*)(const float* row, int64_t point_stride, Range channels,
                              const float* bias, const float* const* addends, float* const* pixels,
                              int64_t ahead);

  ToPoints from_input = nullptr;
  ToPoints from_filter = nullptr;
  FromPoints to_output = nullptr;
  // For the filters' gradient.
  ToPoints from_output = nullptr;
  FromPoints to_filter = nullptr;
};

/// Those of the instruction set in use.
Transforms transforms_for(const Window& window, Scaling scaling);

}  // namespace tapegrad::kernels
