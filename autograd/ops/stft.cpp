#include "tapegrad/autograd/ops/stft.h"

#include <algorithm>
#include <cmath>
#include <vector>

#include "autograd/onnx/tracer.h"
#include "autograd/ops/tangents.h"
#include "kernels/checks.h"
#include "tapegrad/autograd/ops/reduce.h"
#include "tapegrad/autograd/record.h"

namespace tapegrad {
namespace {

// Slaney's scale is linear up to 1 kHz, which is 15 mel, and logarithmic above.
constexpr double knee_hz = 1000;
constexpr double knee_mel = 15;
double log_step() { return std::log(6.4) / 27; }

double to_mel(double hz, MelScale scale) {
  if (scale == MelScale::htk) return std::log1p(hz / 700);
  return hz < knee_hz ? hz * knee_mel / knee_hz : knee_mel + (std::log(hz / knee_hz) / log_step());
}

double to_hz(double mel, MelScale scale) {
  if (scale == MelScale::htk) return 700 * std::expm1(mel);
  return knee_hz * (mel < knee_mel ? mel / knee_mel : std::exp((mel - knee_mel) * log_step()));
}

}  // namespace

Tensor stft(const Tensor& x, const StftOptions& options) {
  onnx::Tracer::note_arguments(options);
  return record(
      "stft", kernels::stft(x.array(), options), {x},
      [options](const Array& dy, Gradients& dx) { kernels::stft_backward(dy, options, dx[0]); },
      linear_tangent([options](const Tensor& v) { return stft(v, options); }));
}

Tensor stft_magnitude(const Tensor& x, const StftOptions& options) {
  return magnitude(stft(x, options));
}

Tensor magnitude(const Tensor& z) {
  Array y = kernels::magnitude(z.array());
  return record(
      "magnitude", y, {z},
      [z = save(z), y = save(y)](const Array& dy, Gradients& dx) {
        kernels::magnitude_backward(*z, *y, dy, dx[0]);
      },
      tangent_of([](Inputs in) { return std::vector{norm(in[0], -1)}; }));
}

Tensor istft(const Tensor& spectrum, const StftOptions& options, std::optional<int64_t> length) {
  onnx::Tracer::note_arguments(options);
  require(length.value_or(0) >= 0, "istft: length must not be negative, but is {}",
          length.value_or(0));
  return record(
      "istft", kernels::istft(spectrum.array(), options, length.value_or(-1)), {spectrum},
      [options](const Array& dy, Gradients& dx) { kernels::istft_backward(dy, options, dx[0]); },
      linear_tangent([options, length](const Tensor& v) { return istft(v, options, length); }));
}

Tensor mel_filterbank(const MelFilterbankOptions& options) {
  const auto [sample_rate, n_fft, n_mels, f_min, given_f_max, scale] = options;
  const auto rate = static_cast<double>(sample_rate);
  const double f_max = given_f_max != 0 ? given_f_max : rate / 2;
  const kernels::Check check("mel_filterbank");
  check.that(sample_rate > 0 && n_fft > 0 && n_mels > 0,
             "sample_rate, n_fft and n_mels must be positive, but are {}, {} and {}", sample_rate,
             n_fft, n_mels);
  check.that(f_min >= 0 && f_min < f_max && std::isfinite(f_max),
             "expected 0 <= f_min < f_max, but got {} and {}", f_min, f_max);

  const Array filters = Array::empty({n_mels, (n_fft / 2) + 1});
  std::vector<double> hz(n_mels + 2);
  for (int64_t i = 0; i < n_mels + 2; ++i) {
    const double share = static_cast<double>(i) / static_cast<double>(n_mels + 1);
    hz[i] = to_hz(std::lerp(to_mel(f_min, scale), to_mel(f_max, scale), share), scale);
  }
  auto* out = filters.data<float>();
  for (int64_t i = 0; i < n_mels; ++i) {
    const double height = scale == MelScale::htk ? 1 : 2 / (hz[i + 2] - hz[i]);
    for (int64_t bin = 0; bin < filters.size(1); ++bin) {
      const double f = static_cast<double>(bin) * rate / static_cast<double>(n_fft);
      const double rising = (f - hz[i]) / (hz[i + 1] - hz[i]);
      const double falling = (hz[i + 2] - f) / (hz[i + 2] - hz[i + 1]);
      *out++ = static_cast<float>(height * std::max(0.0, std::min(rising, falling)));
    }
  }
  return Tensor(filters);
}

}  // namespace tapegrad
