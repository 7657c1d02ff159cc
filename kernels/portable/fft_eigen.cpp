// The CPU's Fourier transform. Unlike its neighbours, this file is not compiled for the GPU.

#include <unsupported/Eigen/FFT>

#include <bit>
#include <numbers>
#include <vector>

#include "kernels/portable/portable.h"
#include "kernels/slots/stft.h"

namespace tapegrad::kernels {
namespace {

/// An FFT object holds scratch space, so each thread has its own.
template <class T>
Eigen::FFT<T>& transform() {
  using Fft = Eigen::FFT<T>;
  thread_local Fft fft({}, static_cast<typename Fft::Flag>(Fft::Unscaled | Fft::HalfSpectrum));
  return fft;
}

template <class T>
std::complex<T>* bins_of(const Array& spectra, int64_t row) {
  return reinterpret_cast<std::complex<T>*>(spectra.data<T>()) + (row * spectra.size(1));
}

/// Eigen's time grows with the length times its largest prime factor, and it fails on a length
/// of 1.
bool suits_eigen(int64_t n) {
  if (n == 1) return false;
  for (int64_t factor = 2; factor < 64 && n > 1; ++factor) {
    while (n % factor == 0) n /= factor;
  }
  return n == 1;
}

/// Bluestein's algorithm: a transform of any length is a convolution with a chirp, and that takes
/// transforms of a power of 2.
template <class T>
class ChirpTransform {
 public:
  using Values = std::vector<std::complex<T>>;

  explicit ChirpTransform(int64_t n) : chirp_(n) {
    Values taps(std::bit_ceil<uint64_t>(2 * n));
    for (int64_t j = 0; j < n; ++j) {
      const double turns = static_cast<double>(j * j % (2 * n)) / static_cast<double>(2 * n);
      chirp_[j] = std::polar(1.0, -2 * std::numbers::pi * turns);
      taps[j] = taps[(taps.size() - j) % taps.size()] = std::conj(chirp_[j]) / T(taps.size());
    }
    filter_.resize(taps.size());
    transform<T>().fwd(filter_.data(), taps.data(), std::ssize(taps));
  }

  /// The forward transform of up to n values. It is the first n of the result.
  Values operator()(Values values) const {
    for (size_t j = 0; j < values.size(); ++j) values[j] *= chirp_[j];
    values.resize(filter_.size());
    Values spectrum(filter_.size());
    transform<T>().fwd(spectrum.data(), values.data(), std::ssize(values));
    for (size_t k = 0; k < spectrum.size(); ++k) spectrum[k] *= filter_[k];
    transform<T>().inv(values.data(), spectrum.data(), std::ssize(values));
    for (size_t k = 0; k < chirp_.size(); ++k) values[k] *= chirp_[k];
    return values;
  }

 private:
  Values chirp_;
  Values filter_;
};

template <class T>
void rfft(const Array& frames, const Array& spectra) {
  const int64_t n = frames.size(1);
  if (suits_eigen(n)) {
    return for_each(frames.size(0), 16 * n, [&](int64_t row) {
      transform<T>().fwd(bins_of<T>(spectra, row), frames.data<T>() + (row * n), n);
    });
  }
  const ChirpTransform<T> forward(n);
  for_each(frames.size(0), 128 * n, [&](int64_t row) {
    const T* samples = frames.data<T>() + (row * n);
    const auto bins = forward({samples, samples + n});
    std::copy_n(bins.begin(), spectra.size(1), bins_of<T>(spectra, row));
  });
}

template <class T>
void irfft(const Array& spectra, const Array& frames) {
  const int64_t n = frames.size(1);
  if (suits_eigen(n)) {
    return for_each(frames.size(0), 16 * n, [&](int64_t row) {
      transform<T>().inv(frames.data<T>() + (row * n), bins_of<T>(spectra, row), n);
    });
  }
  // The real part of the inverse is that of the forward transform of the conjugate.
  const ChirpTransform<T> forward(n);
  for_each(frames.size(0), 128 * n, [&](int64_t row) {
    std::vector bins(bins_of<T>(spectra, row), bins_of<T>(spectra, row + 1));
    for (int64_t k = 1; 2 * k < n; ++k) bins[k] = T(2) * std::conj(bins[k]);
    const auto samples = forward(std::move(bins));
    for (int64_t j = 0; j < n; ++j) frames.data<T>()[(row * n) + j] = samples[j].real();
  });
}

TAPEGRAD_PORTABLE(rfft);
TAPEGRAD_PORTABLE(irfft);

}  // namespace
}  // namespace tapegrad::kernels
