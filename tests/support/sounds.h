#pragma once

#include <numbers>

#include "tapegrad/autograd/ops.h"

// Made-up sounds (samples), and measures of them.
namespace tapegrad::test {

/// Six harmonics of a pitch that wavers around a 40th of the rate.
inline Tensor voice(int64_t samples) {
  const Tensor t = arange(samples, {.dtype = float64});
  const Tensor phase = (t * (std::numbers::pi / 20)) + (12 * sin(t / 500));
  Tensor sound = zeros_like(t);
  for (int harmonic = 1; harmonic <= 6; ++harmonic) {
    sound += sin(harmonic * phase) * (0.3 / harmonic);
  }
  return sound.to(float32);
}

/// A tone that starts at once, and falls by 60 dB in 0.3 s.
inline Tensor drum(double hertz, int rate, double seconds = 0.5) {
  const Tensor t = arange(static_cast<int64_t>(seconds * rate)).to(float32) / rate;
  return 0.9 * sin(t * (2 * std::numbers::pi * hertz)) * exp(-23 * t);
}

/// The error of the magnitudes, against their size.
inline double spectral_miss(const Tensor& sound, const Tensor& wanted, int64_t n_fft = 256) {
  const StftOptions options = {.n_fft = n_fft, .center = false};
  const Tensor sizes = stft_magnitude(wanted, options);
  return (norm(stft_magnitude(sound, options) - sizes) / norm(sizes)).item();
}

/// Of a sound (2, samples), in dB below the mid.
inline double side_level(const Tensor& sound) {
  return 20 * std::log10((norm(sound[0] - sound[1]) / norm(sound[0] + sound[1])).item() + 1e-12);
}

}  // namespace tapegrad::test
