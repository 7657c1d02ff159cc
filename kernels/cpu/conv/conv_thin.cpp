#include "kernels/cpu/conv/conv_thin.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/cpu/conv/conv_thin.cpp"
#include "kernels/cpu/tuned.h"

HWY_BEFORE_NAMESPACE();
namespace tapegrad::kernels::HWY_NAMESPACE {

#include "kernels/cpu/gemm/pack.inc"

namespace {

/// Pixels that are worked on at once, to hide the latency of each one's chain of additions.
constexpr int together = 4;
/// Pixels whose patches stay in the first-level cache, and how many ahead are fetched.
constexpr int in_cache = 12;
using Sums = std::array<Pack, together>;

TAPEGRAD_INLINE Sums zero_sums() { return {Pack(0), Pack(0), Pack(0), Pack(0)}; }

/// Adds `weight` times the channels from c on of each pixel from i on. Past the last pixel, that
/// one is repeated.
template <class Count>
TAPEGRAD_INLINE void add_piece(Sums& sums, const Patches& patches, int64_t piece, int64_t i,
                               int64_t c, Count count, Pack weight) {
  unroll<together>([&](int j) TAPEGRAD_INLINED {
    const float* start = patches.starts(piece)[std::min(i + j, patches.size() - 1)];
    sums[j] = fma(load(start + c, count), weight, sums[j]);
  });
}

/// Adds to each float of a filter the sum over pixels of its input times factor(pixel, c, count).
template <class Factor>
TAPEGRAD_INLINE void add_to_filter(const Patches& patches, float* filter, const Factor& factor) {
  const int64_t depth = patches.depth();
  const int64_t pieces = patches.pieces();
  for (int64_t first = 0; first < patches.size(); first += in_cache) {
    const int64_t last = std::min(first + in_cache, patches.size());
    for_packs(depth, [&](int64_t c, auto count) {
      std::array<Pack, in_cache> factors{};
      unroll<in_cache>([&](int i) TAPEGRAD_INLINED {
        factors[i] = first + i < last ? factor(first + i, c, count) : Pack(0);
        prefetch(patches.starts(pieces - 1)[first] + c, (in_cache + i) * depth);
      });
      for (int64_t piece = 0; piece < pieces; ++piece) {
        const float* const* starts = patches.starts(piece) + first;
        Sums sums = zero_sums();
        unroll<in_cache>([&](int i) TAPEGRAD_INLINED {
          if (first + i >= last) return;
          sums[i % together] = fma(load(starts[i] + c, count), factors[i], sums[i % together]);
        });
        put((sums[0] + sums[1]) + (sums[2] + sums[3]), filter + (piece * depth) + c, count, true);
      }
    });
  }
}

void dot(const Patches& patches, const float* filters, int64_t filter_count, const float* bias,
         float* y, bool add) {
  for (int64_t i = 0; i < patches.size(); i += together) {
    const float* filter = filters;
    for (int64_t k = 0; k < filter_count; ++k) {
      Sums sums = zero_sums();
      for (int64_t piece = 0; piece < patches.pieces(); ++piece, filter += patches.depth()) {
        for_packs(patches.depth(), [&](int64_t c, auto count) TAPEGRAD_INLINED {
          add_piece(sums, patches, piece, i, c, count, load(filter + c, count));
        });
      }
      unroll<together>([&](int j) TAPEGRAD_INLINED {
        if (i + j >= patches.size()) return;
        float& result = y[patches.outputs()[i + j] + k];
        result = total(sums[j]) + (bias ? bias[k] : 0) + (add ? result : 0);
      });
    }
  }
}

void dot_backward(const Patches& patches, const float* dy, int64_t filter_count, float* dfilters) {
  for (int64_t k = 0; k < filter_count; ++k) {
    add_to_filter(patches, dfilters + (k * patches.pieces() * patches.depth()),
                  [&](int64_t i, int64_t, auto)
                      TAPEGRAD_INLINED { return Pack(dy[patches.outputs()[i] + k]); });
  }
}

void depthwise(const Patches& patches, const float* filter, const float* bias, float* y, bool add) {
  const int64_t depth = patches.depth();
  const int64_t pieces = patches.pieces();
  const int64_t size = patches.size();
  for (int64_t first = 0; first < size; first += in_cache) {
    for_packs(depth, [&](int64_t c, auto count) {
      std::array<Pack, in_cache> sums{};
      unroll<in_cache>([&](int i)
                           TAPEGRAD_INLINED { sums[i] = bias ? load(bias + c, count) : Pack(0); });
      for (int64_t piece = 0; piece < pieces; ++piece) {
        const float* const* starts = patches.starts(piece) + first;
        const Pack weight = load(filter + (piece * depth) + c, count);
        unroll<in_cache>([&](int i) TAPEGRAD_INLINED {
          if (first + i < size) sums[i] = fma(load(starts[i] + c, count), weight, sums[i]);
        });
      }
      unroll<in_cache>([&](int i) TAPEGRAD_INLINED {
        if (first + i >= size) return;
        float* out = y + patches.outputs()[first + i] + c;
        prefetch(patches.starts(pieces - 1)[first + i] + c, in_cache * depth);
        prefetch(out, in_cache * depth);
        put(sums[i], out, count, add);
      });
    });
  }
}

void depthwise_backward(const Patches& patches, const float* dy, float* dfilter) {
  add_to_filter(patches, dfilter, [&](int64_t i, int64_t c, auto count) TAPEGRAD_INLINED {
    prefetch(dy + patches.outputs()[i] + c, in_cache * patches.depth());
    return load(dy + patches.outputs()[i] + c, count);
  });
}

}  // namespace
}  // namespace tapegrad::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace tapegrad::kernels {

HWY_EXPORT(dot);
HWY_EXPORT(dot_backward);
HWY_EXPORT(depthwise);
HWY_EXPORT(depthwise_backward);

void dot_patches(const Patches& patches, const float* filters, int64_t count, const float* bias,
                 float* y, bool add) {
  HWY_DYNAMIC_DISPATCH(dot)(patches, filters, count, bias, y, add);
}

void dot_patches_backward(const Patches& patches, const float* dy, int64_t count, float* dfilters) {
  HWY_DYNAMIC_DISPATCH(dot_backward)(patches, dy, count, dfilters);
}

void depthwise_patches(const Patches& patches, const float* filter, const float* bias, float* y,
                       bool add) {
  HWY_DYNAMIC_DISPATCH(depthwise)(patches, filter, bias, y, add);
}

void depthwise_patches_backward(const Patches& patches, const float* dy, float* dfilter) {
  HWY_DYNAMIC_DISPATCH(depthwise_backward)(patches, dy, dfilter);
}

}  // namespace tapegrad::kernels
#endif
