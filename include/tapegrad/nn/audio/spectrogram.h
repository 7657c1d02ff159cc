#pragma once

#include "tapegrad/autograd/ops/stft.h"
#include "tapegrad/nn/module.h"

namespace tapegrad::nn {

struct MelSpectrogramOptions {
  int64_t sample_rate = 16000;
  StftOptions stft = {};
  int64_t n_mels = 80;
  double f_min = 0;
  /// 0 is half the sample rate.
  double f_max = 0;
  MelScale scale = MelScale::htk;
};

/// (..., samples) to the STFT's magnitudes in mel bands, (..., n_mels, frames).
class MelSpectrogram : public Layer {
 public:
  explicit MelSpectrogram(const MelSpectrogramOptions& options = {});

  Tensor forward(const Tensor& x) const override;

  /// The bands of magnitudes (..., n_fft / 2 + 1, frames).
  Tensor bands(const Tensor& magnitudes) const;
  /// Smooth magnitudes, none of them negative, whose bands are about `mel`.
  Tensor magnitudes(const Tensor& mel) const;
  /// Turns the frequencies of x (..., samples) up or down, so that its bands come nearer to `mel`.
  /// The phases and the detail within each band stay. The last frame of `mel` serves any beyond it.
  Tensor match(const Tensor& x, const Tensor& mel) const;

  const MelSpectrogramOptions& options() const { return options_; }

 private:
  /// Moves magnitudes towards those whose bands are `mel`.
  Tensor fit(Tensor magnitudes, const Tensor& mel, int rounds) const;

  MelSpectrogramOptions options_;
  Tensor& filters_;
};

struct GriffinLimOptions {
  int64_t iterations = 64;
  /// 0 is the original algorithm, and more converges sooner (Perraudin et al. 2013).
  double momentum = 0.99;
  /// The samples to make. By default, all that the frames cover.
  std::optional<int64_t> length = {};
  /// Of the first phases, which all signals share.
  uint64_t seed = 0;
  /// A spectrum, as stft gives it, whose phases to start from instead.
  Tensor phases = {};
  /// How much a round may amplify a bin. With a limit, it does not blow rounding errors up.
  std::optional<double> most_gain = {};
};

/// The spectrum z (..., 2) with its phases, but with these magnitudes (...). It is not recorded.
Tensor with_magnitudes(const Tensor& z, const Tensor& magnitudes);

/// A signal (..., samples) whose stft_magnitude is close to `magnitudes`. It is not recorded.
Tensor griffin_lim(const Tensor& magnitudes, const StftOptions& stft = {},
                   const GriffinLimOptions& options = {});

struct LogMelOptions {
  static constexpr int64_t largest_n_fft = 65536;

  int64_t sample_rate = 16000;
  int64_t n_fft = 1024;
  int64_t hop = 256;
  int64_t n_mels = 64;

  /// What the audio and vocoder tasks take for data of this rate.
  static LogMelOptions for_rate(int64_t sample_rate);

  bool operator==(const LogMelOptions&) const = default;
};

/// The spectrogram that audio models draw and vocoders read: (..., samples) to (..., n_mels,
/// ceil(samples / hop)). A full-scale tone is about 1, and silence, 80 dB below, is -1.
class LogMel : public Layer {
 public:
  /// What is added before the logarithm.
  static constexpr double quietest = 1e-4;

  explicit LogMel(const LogMelOptions& options = {});

  Tensor forward(const Tensor& x) const override;

  /// Back to (..., frames * hop) samples, by Griffin-Lim.
  Tensor invert(const Tensor& log_mel) const;
  /// The same for the (channels, n_mels, frames) of one clip. They share their phases, as those of
  /// a panned sound do, and so do not cancel when they are mixed.
  Tensor invert_channels(const Tensor& log_mel) const;
  /// Takes x (..., samples) nearer to having this spectrogram, by rounds of MelSpectrogram::match.
  Tensor match(Tensor x, const Tensor& log_mel, int64_t rounds) const;

  const LogMelOptions& options() const { return options_; }

 private:
  /// Undoes the scaling and the logarithm.
  Tensor bands(const char* op, const Tensor& log_mel) const;

  LogMelOptions options_;
  MelSpectrogram& mel_;
};

/// Lays log-mel spectrograms (N, channels, n_mels, frames) out as a PNG, with low bands at the
/// bottom and the channels of a clip one above the other.
void save_spectrograms(const std::string& path, const Tensor& log_mel);

}  // namespace tapegrad::nn
