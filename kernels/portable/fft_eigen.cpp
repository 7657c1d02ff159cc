// The CPU's Fourier transform. Unlike its neighbours, this file is not compiled for the GPU.

#include <unsupported/Eigen/FFT>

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

template <class T>
void rfft(const Array& frames, const Array& spectra) {
  const int64_t n = frames.size(1);
  for_each(frames.size(0), 16 * n, [&](int64_t row) {
    transform<T>().fwd(bins_of<T>(spectra, row), frames.data<T>() + (row * n), n);
  });
}

template <class T>
void irfft(const Array& spectra, const Array& frames) {
  const int64_t n = frames.size(1);
  for_each(frames.size(0), 16 * n, [&](int64_t row) {
    transform<T>().inv(frames.data<T>() + (row * n), bins_of<T>(spectra, row), n);
  });
}

TAPEGRAD_PORTABLE(rfft);
TAPEGRAD_PORTABLE(irfft);

}  // namespace
}  // namespace tapegrad::kernels
