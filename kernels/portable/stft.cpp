#include "kernels/slots/stft.h"

#include <numbers>

#include "kernels/portable/portable.h"

namespace tapegrad::kernels {
namespace {

/// A view that is never read. Its offsets in a Loop are indices that cost no division.
Array counter(const Array& like, const Shape& steps) {
  return like.as_strided(like.shape(), steps);
}

template <class T>
void hann_window(const Array& window, int64_t length) {
  T* values = window.data<T>();
  const int64_t start = (window.numel() - length) / 2;
  const double step = 2 * std::numbers::pi / static_cast<double>(length);
  for_each(window.numel(), 32, [=] TAPEGRAD_HD(int64_t i) {
    const int64_t j = i - start;
    const double value = length == 1 ? 1 : 0.5 - (0.5 * std::cos(step * static_cast<double>(j)));
    put(values[i], j >= 0 && j < length ? value : 0, false);
  });
}

template <class T>
void split_frames(const Array& x, const Array& window, const Framing& framing,
                  const Array& frames) {
  const T* samples = x.data<const T>();
  const T* weights = window.data<const T>();
  T* out = frames.data<T>();
  const int64_t last = x.size(1) - 1;
  const int64_t stride = x.stride(1);
  const Loop loop(frames, counter(frames, {x.stride(0), 0, 0}),
                  counter(frames, {0, framing.hop, 1}), window);
  for_each(loop, [=] TAPEGRAD_HD(const Offsets& at) {
    int64_t i = at[2] - framing.padding;
    if (i < 0 || i > last) {
      if (!framing.reflect) return put(out[at[0]], 0, false);
      i = i < 0 ? -i : (2 * last) - i;
    }
    put(out[at[0]], Real<T>(samples[at[1] + (i * stride)]) * Real<T>(weights[at[3]]), false);
  });
}

/// The sum over the windowed frames of signal n that cover `position`, counted with the padding.
template <class T>
TAPEGRAD_HD Real<T> overlap(const View<T, 3>& frames, const T* weights, int64_t hop, int64_t n,
                            int64_t position) {
  const int64_t latest = position / hop;
  int64_t frame = latest < frames.size(1) ? latest : frames.size(1) - 1;
  Real<T> sum = 0;
  for (int64_t j = position - (frame * hop); frame >= 0 && j < frames.size(2); j += hop, --frame) {
    sum += Real<T>(frames(n, frame, j)) * Real<T>(weights[j]);
  }
  return sum;
}

template <class T>
void overlap_add(const Array& frames, const Array& window, const Framing& framing,
                 const Gradient& x) {
  const View<T, 3> parts(frames);
  const T* weights = window.data<const T>();
  T* out = x.array.data<T>();
  const bool add = x.add;
  const int64_t last = x.array.size(1) - 1;
  const int64_t hop = framing.hop;
  const int64_t padding = framing.padding;
  const int64_t mirrored = framing.reflect ? padding : 0;
  const Loop loop(x.array, counter(x.array, {1, 0}), counter(x.array, {0, 1}));
  for_each(loop, [=] TAPEGRAD_HD(const Offsets& at) {
    const int64_t n = at[1];
    const int64_t i = at[2];
    Real<T> sum = overlap(parts, weights, hop, n, padding + i);
    if (i > 0 && i <= mirrored) sum += overlap(parts, weights, hop, n, padding - i);
    if (i < last && last - i <= mirrored) {
      sum += overlap(parts, weights, hop, n, padding + (2 * last) - i);
    }
    put(out[at[0]], sum, add);
  });
}

template <class T>
void weigh_bins(const Array& spectra, int64_t n, double real, double complex, const Array& out) {
  const T* in = spectra.data<const T>();
  T* result = out.data<T>();
  const int64_t in_pair = spectra.stride(-1);
  const int64_t out_pair = out.stride(-1);
  const Array bins = out.select(-1, 0);
  const Loop loop(bins, spectra.select(-1, 0), counter(bins, {0, 0, 1}));
  for_each(loop, [=] TAPEGRAD_HD(const Offsets& at) {
    const bool is_real = at[2] == 0 || 2 * at[2] == n;
    const auto weight = static_cast<Real<T>>(is_real ? real : complex);
    put(result[at[0]], weight * Real<T>(in[at[1]]), false);
    put(result[at[0] + out_pair], is_real ? 0 : weight * Real<T>(in[at[1] + in_pair]), false);
  });
}

template <class T>
void magnitude(const Array& z, const Array& y) {
  const T* pairs = z.data<const T>();
  T* out = y.data<T>();
  const int64_t pair = z.stride(-1);
  for_each(Loop(y, z.select(-1, 0)), [=] TAPEGRAD_HD(const Offsets& at) {
    // No float32 has a square that leaves the range of a double.
    const double re = Real<T>(pairs[at[1]]);
    const double im = Real<T>(pairs[at[1] + pair]);
    put(out[at[0]], std::sqrt((re * re) + (im * im)), false);
  });
}

template <class T>
void magnitude_backward(const Array& z, const Array& y, const Array& dy, const Gradient& dz) {
  const T* pairs = z.data<const T>();
  const T* lengths = y.data<const T>();
  const T* incoming = dy.data<const T>();
  T* out = dz.array.data<T>();
  const bool add = dz.add;
  const int64_t z_pair = z.stride(-1);
  const int64_t out_pair = dz.array.stride(-1);
  const Loop loop(dz.array.select(-1, 0), z.select(-1, 0), y, dy);
  for_each(loop, [=] TAPEGRAD_HD(const Offsets& at) {
    const double length = Real<T>(lengths[at[2]]);
    const double scale = length == 0 ? 0 : Real<T>(incoming[at[3]]) / length;
    put(out[at[0]], scale * Real<T>(pairs[at[1]]), add);
    put(out[at[0] + out_pair], scale * Real<T>(pairs[at[1] + z_pair]), add);
  });
}

TAPEGRAD_PORTABLE(hann_window);
TAPEGRAD_PORTABLE(split_frames);
TAPEGRAD_PORTABLE(overlap_add);
TAPEGRAD_PORTABLE(weigh_bins);
TAPEGRAD_PORTABLE(magnitude);
TAPEGRAD_PORTABLE(magnitude_backward);

}  // namespace
}  // namespace tapegrad::kernels
