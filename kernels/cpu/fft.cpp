#include <bit>
#include <numbers>

#include "kernels/cpu/scratch.h"
#include "kernels/slots/stft.h"

// Transforms of a power of two, with one frame in each lane of a vector.

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/cpu/fft.cpp"
#include "kernels/cpu/tuned.h"

HWY_BEFORE_NAMESPACE();
namespace tapegrad::kernels::HWY_NAMESPACE {

#include "kernels/cpu/gemm/pack.inc"

#include "kernels/cpu/transpose.inc"

namespace {

/// Beyond this, a vector of frames no longer fits the cache.
constexpr int64_t longest_transform = 8192;

struct Complex {
  Pack re;
  Pack im;
};

TAPEGRAD_INLINE Complex operator+(Complex a, Complex b) { return {a.re + b.re, a.im + b.im}; }
TAPEGRAD_INLINE Complex operator-(Complex a, Complex b) { return {a.re - b.re, a.im - b.im}; }
TAPEGRAD_INLINE Complex operator*(Complex a, Complex b) {
  return {(a.re * b.re) - (a.im * b.im), fma(a.re, b.im, a.im * b.re)};
}
TAPEGRAD_INLINE Complex conj(Complex a) { return {a.re, -a.im}; }
TAPEGRAD_INLINE Complex times_i(Complex a) { return {-a.im, a.re}; }

TAPEGRAD_INLINE Complex value_at(const float* values, int64_t i) {
  return {load(values + (2 * i * lanes)), load(values + (((2 * i) + 1) * lanes))};
}
TAPEGRAD_INLINE void set_value(float* values, int64_t i, Complex value) {
  store(value.re, values + (2 * i * lanes));
  store(value.im, values + (((2 * i) + 1) * lanes));
}

/// A real transform of length n is a complex one of its n / 2 pairs of samples.
class HalfTransform {
 public:
  explicit HalfTransform(int64_t n) : half_(n / 2), roots_(2 * n), places_(half_ + 1) {
    for (int64_t k = 0; k < n; ++k) {
      const double angle = -2 * std::numbers::pi * static_cast<double>(k) / static_cast<double>(n);
      roots_[2 * k] = static_cast<float>(std::cos(angle));
      roots_[(2 * k) + 1] = static_cast<float>(std::sin(angle));
    }
    for (int64_t k = 1; k < half_; ++k) places_[k] = (places_[k / 2] + ((k % 2) * half_)) / 2;
  }

  static const HalfTransform& of(int64_t n) {
    thread_local std::vector<std::unique_ptr<HalfTransform>> known(64);
    auto& slot = known[std::bit_width<uint64_t>(n)];
    if (!slot) slot = std::make_unique<HalfTransform>(n);
    return *slot;
  }

  /// Overwrites the samples.
  void forward(float* samples, float* bins) const {
    butterflies(samples);
    for (int64_t k = 0; k <= half_; ++k) {
      const Complex a = value_at(samples, places_[k]);
      const Complex b = conj(value_at(samples, places_[half_ - k]));
      const Complex twice = (a + b) - times_i((a - b) * root(k));
      const Pack im = k == 0 || k == half_ ? Pack(0) : twice.im;
      set_value(bins, k, {twice.re * Pack(0.5), im * Pack(0.5)});
    }
  }

  /// Leaves the samples in the place of the bins.
  void inverse(float* bins, float* spare) const {
    for (int64_t k = 0; k < half_; ++k) {
      const Complex a = value_at(bins, k);
      const Complex b = conj(value_at(bins, half_ - k));
      set_value(spare, k, (a + b) + times_i((a - b) * conj(root(k))));
    }
    butterflies(spare);
    for (int64_t j = 0; j < half_; ++j) set_value(bins, j, value_at(spare, places_[half_ - j]));
  }

 private:
  /// exp(-2 pi i k / n)
  TAPEGRAD_INLINE Complex root(int64_t k) const {
    return {Pack(roots_[2 * k]), Pack(roots_[(2 * k) + 1])};
  }

  /// Decimation in frequency, two levels at a time. Result k ends up at places_[k].
  void butterflies(float* z) const {
    int64_t span = half_;
    for (; span >= 4; span /= 4) {
      const int64_t quarter = span / 4;
      const int64_t step = 2 * half_ / span;
      for (int64_t start = 0; start < half_; start += span) {
        for (int64_t j = 0, i = start; j < quarter; ++j, ++i) {
          const Complex a = value_at(z, i);
          const Complex b = value_at(z, i + quarter);
          const Complex c = value_at(z, i + (2 * quarter));
          const Complex d = value_at(z, i + (3 * quarter));
          set_value(z, i, (a + c) + (b + d));
          set_value(z, i + quarter, ((a + c) - (b + d)) * root(2 * j * step));
          set_value(z, i + (2 * quarter), ((a - c) - times_i(b - d)) * root(j * step));
          set_value(z, i + (3 * quarter), ((a - c) + times_i(b - d)) * root(3 * j * step));
        }
      }
    }
    for (int64_t i = 0; span == 2 && i < half_; i += 2) {
      const Complex a = value_at(z, i);
      const Complex b = value_at(z, i + 1);
      set_value(z, i, a + b);
      set_value(z, i + 1, a - b);
    }
  }

  int64_t half_;
  std::vector<float> roots_;
  std::vector<int64_t> places_;
};

/// From each row of `in` to that of `out`. The rows of samples are the shorter ones.
bool transform_rows(const Array& in, const Array& out, int64_t from, int64_t to) {
  const int64_t n = std::min(from, to);
  if (n < 4 || n > longest_transform || !std::has_single_bit<uint64_t>(n)) return false;
  const int64_t rows = in.size(0);
  const int64_t groups = ceil_div(rows, lanes);
  const int threads = worthwhile_threads(groups, 4 * n * lanes);
  const Scratch scratch(threads, 2 * (n + 2) * lanes);
  const HalfTransform& transform = HalfTransform::of(n);
  for_tasks(groups, threads, [&](int64_t group, int64_t thread) {
    const int64_t first = group * lanes;
    const int64_t count = std::min(lanes, rows - first);
    float* given = scratch[thread];
    float* other = given + ((n + 2) * lanes);
    if (count < lanes) std::fill(given, other, 0);
    transpose(in.data<float>() + (first * from), from, count, from, given, lanes);
    from == n ? transform.forward(given, other) : transform.inverse(given, other);
    transpose(from == n ? other : given, lanes, to, count, out.data<float>() + (first * to), to);
  });
  return true;
}

bool rfft(const Array& frames, const Array& spectra) {
  return transform_rows(frames, spectra, frames.size(1), 2 * spectra.size(1));
}

bool irfft(const Array& spectra, const Array& frames) {
  return transform_rows(spectra, frames, 2 * spectra.size(1), frames.size(1));
}

}  // namespace
}  // namespace tapegrad::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace tapegrad::kernels {
TAPEGRAD_TUNED(rfft);
TAPEGRAD_TUNED(irfft);
}  // namespace tapegrad::kernels
#endif
