#include "kernels/slots/stft.h"

#include <utility>

#include "kernels/loop.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/cpu/stft.cpp"
#include "kernels/cpu/tuned.h"

HWY_BEFORE_NAMESPACE();
namespace tapegrad::kernels::HWY_NAMESPACE {

#include "kernels/cpu/gemm/pack.inc"

namespace {

/// Writes or adds a b.
void put_products(const float* a, const float* b, float* out, int64_t length, bool add) {
  for_packs(length, [&](int64_t i, auto count) TAPEGRAD_INLINED {
    put(load(a + i, count) * load(b + i, count), out + i, count, add);
  });
}

bool split_frames(const Array& x, const Array& window, const Framing& framing,
                  const Array& frames) {
  if (x.stride(1) != 1 || !frames.is_contiguous()) return false;
  const int64_t count = frames.size(1);
  const int64_t n = frames.size(2);
  const int64_t length = x.size(1);
  const float* weights = window.data<float>();
  parallel_for(frames.size(0) * count, n, [&](int64_t begin, int64_t end) {
    for (int64_t row = begin; row < end; ++row) {
      const float* signal = x.data<float>() + (row / count * x.stride(0));
      float* out = frames.data<float>() + (row * n);
      const int64_t start = (row % count * framing.hop) - framing.padding;
      const int64_t low = std::clamp<int64_t>(-start, 0, n);
      const int64_t high = std::clamp(length - start, low, n);
      const auto mirror = [&](int64_t j, int64_t i) {
        out[j] = framing.reflect ? signal[i] * weights[j] : 0;
      };
      for (int64_t j = 0; j < low; ++j) mirror(j, -(start + j));
      if (low < high)
        put_products(signal + (start + low), weights + low, out + low, high - low, false);
      for (int64_t j = high; j < n; ++j) mirror(j, (2 * (length - 1)) - (start + j));
    }
  });
  return true;
}

bool overlap_add(const Array& frames, const Array& window, const Framing& framing,
                 const Gradient& x) {
  if (framing.reflect || x.add || frames.stride(2) != 1 || !x.array.is_contiguous()) return false;
  constexpr int64_t stretch = 4096;
  const int64_t n = frames.size(2);
  const int64_t length = x.array.size(1);
  const int64_t stretches = ceil_div(length, stretch);
  parallel_for(frames.size(0) * stretches, 4 * stretch, [&](int64_t begin, int64_t end) {
    for (int64_t task = begin; task < end; ++task) {
      const float* own = frames.data<float>() + (task / stretches * frames.stride(0));
      float* out = x.array.data<float>() + (task / stretches * length);
      const int64_t first = task % stretches * stretch;
      const int64_t last = std::min(first + stretch, length);
      std::fill(out + first, out + last, 0);
      const int64_t latest = (last - 1 + framing.padding) / framing.hop;
      for (int64_t frame = std::min(latest, frames.size(1) - 1); frame >= 0; --frame) {
        const int64_t start = (frame * framing.hop) - framing.padding;
        if (start + n <= first) break;
        const int64_t from = std::max(start, first);
        put_products(own + (frame * frames.stride(1)) + (from - start),
                     window.data<float>() + (from - start), out + from,
                     std::min(start + n, last) - from, true);
      }
    }
  });
  return true;
}

bool weigh_bins(const Array& spectra, int64_t n, double real, double complex, const Array& out) {
  if (!spectra.is_contiguous() || !out.is_contiguous()) return false;
  const int64_t width = 2 * spectra.size(2);
  parallel_for(spectra.numel() / width, width, [&](int64_t begin, int64_t end) {
    for (int64_t row = begin; row < end; ++row) {
      const float* from = spectra.data<float>() + (row * width);
      float* to = out.data<float>() + (row * width);
      // These are read first, since the two arrays may be one.
      const std::array ends = {from[0], from[width - 2]};
      for_packs(width, [&](int64_t i, auto count) TAPEGRAD_INLINED {
        store(load(from + i, count) * Pack(complex), to + i, count);
      });
      for (int64_t i = 0; i < (n % 2 == 0 ? 2 : 1); ++i) {
        to[i * n] = static_cast<float>(real) * ends[i];
        to[(i * n) + 1] = 0;
      }
    }
  });
  return true;
}

struct Pairs {
  Pack re;
  Pack im;
};

template <class Count>
TAPEGRAD_INLINE Pairs load_pairs(const float* from, Count count) {
  std::array<float, 2 * lanes> padded{};
  if (count < lanes) std::copy_n(std::exchange(from, padded.data()), 2 * count, padded.data());
  Pairs pairs{};
  hn::LoadInterleaved2(Tag(), from, pairs.re.raw, pairs.im.raw);
  return pairs;
}

template <class Count>
TAPEGRAD_INLINE void store_pairs(Pairs pairs, float* to, Count count) {
  std::array<float, 2 * lanes> padded;
  hn::StoreInterleaved2(pairs.re.raw, pairs.im.raw, Tag(), count < lanes ? padded.data() : to);
  if (count < lanes) std::copy_n(padded.data(), 2 * count, to);
}

void measure_pairs(const float* z, float* y, int64_t length) {
  for_packs(length, [&](int64_t i, auto count) TAPEGRAD_INLINED {
    const auto [re, im] = load_pairs(z + (2 * i), count);
    // Scaling by a power of two is exact, and keeps the squares within the range of a float.
    const Pack size = abs(re) + abs(im);
    const Pack scale = select(size > Pack(0x1p40), Pack(0x1p-80),
                              select(size < Pack(0x1p-40), Pack(0x1p80), Pack(1)));
    const Pack a = re * scale;
    const Pack b = im * scale;
    store(sqrt(fma(a, a, b * b)) / scale, y + i, count);
  });
}

bool magnitude(const Array& z, const Array& y) {
  const Loop loop(y, z.select(-1, 0));
  if (z.stride(-1) != 1 || loop.strides[0] != Offsets{1, 2}) return false;
  parallel_for(loop.count, 4, [&](int64_t begin, int64_t end) {
    loop.rows(begin, end, [&](const Offsets& at, int64_t length) {
      measure_pairs(z.data<float>() + at[1], y.data<float>() + at[0], length);
    });
  });
  return true;
}

void stretch_pairs(const float* z, const float* y, const float* dy, float* dz, int64_t length) {
  for_packs(length, [&](int64_t i, auto count) TAPEGRAD_INLINED {
    const auto [re, im] = load_pairs(z + (2 * i), count);
    const Pack size = load(y + i, count);
    const Pack divisor = select(size == Pack(0), Pack(1), size);
    const Pack wanted = load(dy + i, count);
    store_pairs({re / divisor * wanted, im / divisor * wanted}, dz + (2 * i), count);
  });
}

bool magnitude_backward(const Array& z, const Array& y, const Array& dy, const Gradient& dz) {
  const Loop loop(dz.array.select(-1, 0), z.select(-1, 0), y, dy);
  if (dz.add || z.stride(-1) != 1 || dz.array.stride(-1) != 1 ||
      loop.strides[0] != Offsets{2, 2, 1, 1}) {
    return false;
  }
  parallel_for(loop.count, 4, [&](int64_t begin, int64_t end) {
    loop.rows(begin, end, [&](const Offsets& at, int64_t length) {
      stretch_pairs(z.data<float>() + at[1], y.data<float>() + at[2], dy.data<float>() + at[3],
                    dz.array.data<float>() + at[0], length);
    });
  });
  return true;
}

}  // namespace
}  // namespace tapegrad::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace tapegrad::kernels {
TAPEGRAD_TUNED(split_frames);
TAPEGRAD_TUNED(overlap_add);
TAPEGRAD_TUNED(weigh_bins);
TAPEGRAD_TUNED(magnitude);
TAPEGRAD_TUNED(magnitude_backward);
}  // namespace tapegrad::kernels
#endif
