#pragma once

#include <optional>

#include "tapegrad/autograd/tensor.h"
#include "tapegrad/kernels/stft.h"

namespace tapegrad {

/// (..., samples) to (..., n_fft / 2 + 1, frames, 2), where the last dimension holds the real and
/// the imaginary part. A 16-bit signal gives a float32 spectrum.
Tensor stft(const Tensor& x, const StftOptions& options = {});

/// (..., samples) to (..., n_fft / 2 + 1, frames). The gradient is 0 where the magnitude is 0.
Tensor stft_magnitude(const Tensor& x, const StftOptions& options = {});

/// The inverse of stft. Samples of `length` that no frame covers are 0. It is an error if the
/// windows hide a sample, as they do the first one without `center`.
Tensor istft(const Tensor& spectrum, const StftOptions& options = {},
             std::optional<int64_t> length = {});

/// Slaney's filters have equal area, and HTK's equal height. As in librosa, mel_filterbank() takes
/// the first by default, and as in torchaudio, nn::MelSpectrogram takes the second.
enum class MelScale : uint8_t { slaney, htk };

struct MelFilterbankOptions {
  int64_t sample_rate = 16000;
  int64_t n_fft = 1024;
  int64_t n_mels = 80;
  double f_min = 0;
  /// 0 is half the sample rate.
  double f_max = 0;
  MelScale scale = MelScale::slaney;
};

/// Triangular filters, as float32 (n_mels, n_fft / 2 + 1) on the CPU.
Tensor mel_filterbank(const MelFilterbankOptions& options = {});

}  // namespace tapegrad
