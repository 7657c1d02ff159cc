#include "kernels/cpu/conv/winograd_transforms.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/cpu/conv/winograd_transforms.cpp"
#include "kernels/cpu/tuned.h"

HWY_BEFORE_NAMESPACE();
namespace tapegrad::kernels::HWY_NAMESPACE {

#include "kernels/cpu/gemm/pack.inc"

namespace {

#include "kernels/cpu/conv/winograd_matrices.inc"

/// Applies a transform along a line, or along both sides of a square. It calls read(i) and
/// write(i, value) with i = 0, 1 and so on, which transposes a square. The way back undoes that.
template <class Transform, bool Planar, class Read, class Write>
TAPEGRAD_INLINE void transform(const Read& read, const Write& write) {
  constexpr int in = Transform::in;
  constexpr int out = Transform::out;
  const auto line = [](const auto& get, const auto& set) TAPEGRAD_INLINED {
    Packs<in> values{};
    unroll<in>([&](int i) TAPEGRAD_INLINED { values[i] = get(i); });
    const Packs<out> results = Transform::apply(values);
    unroll<out>([&](int i) TAPEGRAD_INLINED { set(i, results[i]); });
  };
  if constexpr (Planar) {
    std::array<Packs<out>, in> half{};
    unroll<in>([&](int i) TAPEGRAD_INLINED {
      line([&](int j) TAPEGRAD_INLINED { return read((i * in) + j); },
           [&](int j, Pack value) TAPEGRAD_INLINED { half[i][j] = value; });
    });
    unroll<out>([&](int j) TAPEGRAD_INLINED {
      line([&](int i) TAPEGRAD_INLINED { return half[i][j]; },
           [&](int i, Pack value) TAPEGRAD_INLINED { write((j * out) + i, value); });
    });
  } else {
    line(read, write);
  }
}

template <class Transform, bool Planar>
void to_points(const float* const* pixels, int64_t ahead, int64_t channels, float* row,
               int64_t point_stride) {
  for_packs(channels, [&](int64_t channel, auto count) TAPEGRAD_INLINED {
    float* point = row + channel;
    transform<Transform, Planar>(
        [&](int i) TAPEGRAD_INLINED {
          // Of a square of 6 by 6, the first two rows and columns were read for other tiles.
          const bool is_new = !Planar || Transform::in < 6 || (i % 6 >= 2 && i / 6 >= 2);
          if (is_new) prefetch(pixels[i], channel + ahead);
          return load(pixels[i] + channel, count);
        },
        [&](int, Pack value) TAPEGRAD_INLINED { store(value, advance(point, point_stride)); });
  });
}

template <class Transform, bool Planar>
void from_points(const float* row, int64_t point_stride, Range channels, const float* bias,
                 const float* const* addends, float* const* pixels, int64_t ahead) {
  for_packs(channels.size(), [&](int64_t c, auto count) TAPEGRAD_INLINED {
    const int64_t channel = channels.begin + c;
    const Pack shift = bias ? load(bias + channel, count) : Pack(0);
    const float* point = row + c;
    transform<Transform, Planar>(
        [&](int) TAPEGRAD_INLINED { return load(advance(point, point_stride)); },
        [&](int i, Pack value) TAPEGRAD_INLINED {
          prefetch(pixels[i], channel + ahead);
          if (addends) {
            prefetch(addends[i], channel + ahead);
            value += load(addends[i] + channel, count);
          }
          store(value + shift, pixels[i] + channel, count);
        });
  });
}

template <int Points, int Taps, bool Planar>
constexpr Transforms unscaled = {.from_input = to_points<FromInput<Points, Taps>, Planar>,
                                 .from_filter = to_points<FromFilter<Points, Taps>, Planar>,
                                 .to_output = from_points<ToOutput<Points, Taps>, Planar>,
                                 .from_output = to_points<FromOutput<Points, Taps>, Planar>,
                                 .to_filter = from_points<ToFilter<Points, Taps>, Planar>};

Transforms choose_transforms(const Window& window, Scaling scaling) {
  if (scaling == Scaling::doubled_input) {
    return {.from_input = to_points<FromDoubledInput, true>,
            .from_filter = to_points<ToFivePoints<FromFilter<6, 3>>, true>,
            .to_output = from_points<FromFivePoints<ToOutput<6, 3>>, true>,
            .from_output = to_points<ToFivePoints<FromOutput<6, 3>>, true>,
            .to_filter = from_points<FromFivePoints<ToFilter<6, 3>>, true>};
  }
  if (scaling == Scaling::summed_output) {
    return {.from_input = to_points<ToFivePoints<FromInput<6, 3>>, true>,
            .from_filter = to_points<ToFivePoints<FromFilter<6, 3>>, true>,
            .to_output = from_points<ToSummedOutput, true>};
  }
  if (window.taps[1] == 3) return unscaled<6, 3, true>;
  return window.taps[2] == 3 ? unscaled<8, 3, false> : unscaled<7, 4, false>;
}

}  // namespace
}  // namespace tapegrad::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace tapegrad::kernels {

HWY_EXPORT(choose_transforms);

Transforms transforms_for(const Window& window, Scaling scaling) {
  return HWY_DYNAMIC_DISPATCH(choose_transforms)(window, scaling);
}

}  // namespace tapegrad::kernels
#endif
