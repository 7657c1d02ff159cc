#pragma once

#include <optional>

#include "tapegrad/autograd/tensor.h"

// As in stft, a last dimension of 2 holds the real and the imaginary part. A 16-bit input gives a
// float32 result.

namespace tapegrad {

/// Which direction divides by n: irfft, rfft, or with `ortho` each by its square root.
enum class FftNorm : uint8_t { backward, forward, ortho };

struct FftOptions {
  /// The length of the signal, to which the input is cut or padded with zeros. By default it is
  /// that of x, and for irfft 2 (bins - 1).
  std::optional<int64_t> n = {};
  /// Among the dimensions of the signal, and so without the last one of a spectrum.
  int dim = -1;
  FftNorm norm = FftNorm::backward;
};

/// (..., n) to (..., n / 2 + 1, 2).
Tensor rfft(const Tensor& x, const FftOptions& options = {});

/// The inverse of rfft. It ignores the imaginary parts of the bins 0 and n / 2.
Tensor irfft(const Tensor& spectrum, const FftOptions& options = {});

}  // namespace tapegrad
