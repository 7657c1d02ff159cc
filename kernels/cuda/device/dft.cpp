// Fourier transforms by their definition, for float64 and for wherever cuFFT refuses.

#include <numbers>

#include "kernels/portable/portable.h"
#include "kernels/slots/stft.h"

namespace tapegrad::kernels {
namespace {

/// The angle of bin k at sample j, brought into one turn before anything is rounded.
template <class R>
TAPEGRAD_HD R phase(int64_t k, int64_t j, int64_t n) {
  return R(2 * std::numbers::pi) * (static_cast<R>(k * j % n) / static_cast<R>(n));
}

template <class T>
void rfft(const Array& frames, const Array& spectra) {
  using R = Real<T>;
  using Complex = SumPair<Sum<T>>;
  const T* samples = frames.data<const T>();
  T* pairs = spectra.data<T>();
  const int64_t n = frames.size(1);
  const int64_t bins = spectra.size(1);
  sum_rows<Complex>(
      frames.size(0) * bins, n,
      [=] TAPEGRAD_HD(int64_t i, int64_t j) {
        const R sample = samples[(i / bins * n) + j];
        const R angle = phase<R>(i % bins, j, n);
        return Complex{sample * std::cos(angle), -sample * std::sin(angle)};
      },
      [=] TAPEGRAD_HD(int64_t i, Complex sum) {
        const bool is_real = 2 * (i % bins) % n == 0;
        put(pairs[2 * i], sum.first, false);
        put(pairs[(2 * i) + 1], is_real ? 0 : sum.second, false);
      });
}

template <class T>
void irfft(const Array& spectra, const Array& frames) {
  using R = Real<T>;
  const T* pairs = spectra.data<const T>();
  T* samples = frames.data<T>();
  const int64_t n = frames.size(1);
  const int64_t bins = spectra.size(1);
  sum_rows<Sum<T>>(
      frames.numel(), bins,
      [=] TAPEGRAD_HD(int64_t i, int64_t k) {
        const T* pair = pairs + (2 * ((i / n * bins) + k));
        const R angle = phase<R>(k, i % n, n);
        // Each bin but the two real ones also stands for its mirror image.
        if (2 * k % n == 0) return pair[0] * std::cos(angle);
        return 2 * ((pair[0] * std::cos(angle)) - (pair[1] * std::sin(angle)));
      },
      [=] TAPEGRAD_HD(int64_t i, Sum<T> sum) { put(samples[i], sum, false); });
}

TAPEGRAD_PORTABLE(rfft);
TAPEGRAD_PORTABLE(irfft);

}  // namespace
}  // namespace tapegrad::kernels
