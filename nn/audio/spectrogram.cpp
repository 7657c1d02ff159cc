#include "tapegrad/nn/audio/spectrogram.h"

#include <algorithm>
#include <bit>
#include <cmath>

#include "autograd/ops/tangents.h"
#include "core/arithmetic.h"
#include "kernels/checks.h"
#include "tapegrad/autograd/media.h"
#include "tapegrad/autograd/ops.h"
#include "tapegrad/autograd/tape.h"
#include "tapegrad/kernels/dispatch.h"

namespace tapegrad::nn {
namespace {

/// Keeps a division by silence finite.
constexpr double tiny = 1e-20;

void check_bands(const char* op, const Tensor& x, int64_t count) {
  const kernels::Check check(op);
  check.floats("the input", x.array());
  check.that(x.dim() >= 2 && x.size(-2) == count, "the input must be (..., {}, frames), but is {}",
             count, x.shape());
}

/// Multiplies each frame of x (..., in, frames) by a matrix (out, in).
Tensor project(const Tensor& x, const Tensor& matrix) {
  const kernels::Bf16Products in_float32(false);
  return linear(x.transpose(-1, -2), matrix.to(full_precision(x.dtype()))).transpose(-1, -2);
}

MelSpectrogramOptions linear_options(const LogMelOptions& options) {
  const auto [sample_rate, n_fft, hop, n_mels] = options;
  require(hop >= 1 && hop < n_fft && n_fft <= LogMelOptions::largest_n_fft,
          "LogMel: expected 0 < hop < n_fft <= {}, but hop is {} and n_fft {}",
          LogMelOptions::largest_n_fft, hop, n_fft);
  // Silence surrounds a clip. A mirror would put an echo before its attack.
  return {.sample_rate = sample_rate,
          .stft = {.n_fft = n_fft, .hop = hop, .pad_mode = PadMode::constant},
          .n_mels = n_mels};
}

}  // namespace

MelSpectrogram::MelSpectrogram(const MelSpectrogramOptions& options)
    : options_(options),
      filters_(add_buffer("filters",
                          mel_filterbank({options.sample_rate, options.stft.n_fft, options.n_mels,
                                          options.f_min, options.f_max, options.scale}),
                          {.persistent = false})) {
  remember<MelSpectrogram>(options);
}

Tensor MelSpectrogram::forward(const Tensor& x) const {
  return bands(stft_magnitude(x, options_.stft));
}

Tensor MelSpectrogram::bands(const Tensor& magnitudes) const {
  check_bands("MelSpectrogram::bands", magnitudes, filters_.size(1));
  return project(magnitudes, filters_);
}

Tensor MelSpectrogram::magnitudes(const Tensor& mel) const {
  check_bands("MelSpectrogram::magnitudes", mel, filters_.size(0));
  return fit(ones({filters_.size(1), 1}, mel.options()), mel, 21);
}

Tensor MelSpectrogram::match(const Tensor& x, const Tensor& mel) const {
  check_bands("MelSpectrogram::match", mel, filters_.size(0));
  const NoGrad no_grad;
  const Tensor z = stft(x, options_.stft);
  const int64_t frames = mel.size(-1);
  const Shape batch = x.shape().slice(0, x.dim() - 1);
  require(mel.shape().slice(0, mel.dim() - 2) == batch && frames <= z.size(-2),
          "MelSpectrogram::match: x {} has up to {} frames for each of {}, but the bands are {}",
          x.shape(), z.size(-2), batch, mel.shape());
  const Tensor sizes = magnitude(z);
  const Tensor found = sizes.narrow(-1, 0, frames);
  const Tensor fitted = fit(found, mel, 3);
  const Tensor last_gain = fitted.slice(-1, -1) / (found.slice(-1, -1) + tiny);
  const Tensor wanted = cat({fitted, sizes.slice(-1, frames) * last_gain}, -1);
  return istft(with_magnitudes(z, wanted), options_.stft, x.size(-1));
}

// Richardson-Lucy updates match quiet bands as closely as loud ones, and least squares does not.
Tensor MelSpectrogram::fit(Tensor magnitudes, const Tensor& mel, int rounds) const {
  const Tensor spread = (filters_ / (sum(filters_, 0) + tiny)).transpose(0, 1);
  for (int round = 0; round < rounds; ++round) {
    magnitudes = magnitudes * project(mel / (bands(magnitudes) + tiny), spread);
  }
  return magnitudes;
}

Tensor with_magnitudes(const Tensor& z, const Tensor& magnitudes) {
  const kernels::Check check("with_magnitudes");
  check.floats("z", z.array());
  check.floats("the magnitudes", magnitudes.array());
  Shape pairs = magnitudes.shape();
  pairs.push_back(2);
  check.that(z.shape() == pairs, "z {} must have a pair for each of the magnitudes {}", z.shape(),
             magnitudes.shape());
  const Array lengths = kernels::magnitude(z.array());
  const Array result = Array::empty_like(z.array());
  // The gradient of a length points the way that its pair does.
  kernels::magnitude_backward(z.array(), lengths, magnitudes.array(), result);
  const NoGrad no_grad;
  return record("with_magnitudes", result, {z, magnitudes}, nullptr, tangent_of([](Inputs in) {
                  const Tensor length = magnitude(in[0]);
                  return std::vector{in[0] * where(length > 0, in[1] / length, 0).unsqueeze(-1)};
                }));
}

Tensor griffin_lim(const Tensor& magnitudes, const StftOptions& stft,
                   const GriffinLimOptions& options) {
  check_bands("griffin_lim", magnitudes, (stft.n_fft / 2) + 1);
  require(options.iterations >= 0 && options.momentum >= 0 && options.momentum <= 1,
          "griffin_lim: expected iterations >= 0 and a momentum in [0, 1], but got {} and {}",
          options.iterations, options.momentum);
  const NoGrad no_grad;
  const Tensor wanted = magnitudes.to(full_precision(magnitudes.dtype()));
  const int64_t frames = wanted.size(-1);
  const auto with_phases_of = [&](const Tensor& z) {
    const Tensor sizes =
        options.most_gain ? minimum(wanted, magnitude(z) * *options.most_gain) : wanted;
    return istft(with_magnitudes(z, sizes), stft, options.length);
  };

  Random random(options.seed);
  Shape pairs = wanted.shape();
  pairs.push_back(2);
  Tensor signal = with_phases_of(options.phases.defined()
                                     ? options.phases
                                     : randn({wanted.size(-2), frames, 2}, random, wanted.options())
                                           .expand(pairs)
                                           .contiguous());
  Tensor previous = zeros_like(signal);
  // The transform is linear, so the momentum can be taken on signals, which are smaller.
  const double pull = options.momentum / (1 + options.momentum);
  for (int64_t round = 0; round < options.iterations; ++round) {
    const Tensor z = tapegrad::stft(weighted_sum(1, signal, -pull, previous), stft);
    require(z.size(-2) >= frames, "griffin_lim: a length of {} is too short for {} frames",
            signal.size(-1), frames);
    previous = std::exchange(signal, with_phases_of(z.narrow(-2, 0, frames)));
  }
  return signal;
}

LogMelOptions LogMelOptions::for_rate(int64_t sample_rate) {
  require(sample_rate > 0, "LogMel: the sample rate must be positive, but is {}", sample_rate);
  // The power of two that is nearest to 12 ms.
  const auto hop =
      static_cast<int64_t>(std::bit_floor<uint64_t>(std::max<int64_t>(sample_rate / 60, 8)));
  return {.sample_rate = sample_rate,
          .n_fft = 4 * hop,
          .hop = hop,
          .n_mels =
              std::min<int64_t>(hop, sample_rate < 16000 ? 40 : (sample_rate < 32000 ? 64 : 128))};
}

LogMel::LogMel(const LogMelOptions& options)
    : options_(options), mel_(add("mel", MelSpectrogram(linear_options(options)))) {
  remember<LogMel>(options);
}

Tensor LogMel::forward(const Tensor& x) const {
  const Tensor mel = mel_(x);
  const Tensor amplitude = mel.narrow(-1, 0, ceil_div(x.size(-1), options_.hop)) *
                           (2 / static_cast<double>(options_.n_fft));
  return (log(amplitude + quietest) * (-2 / std::log(quietest))) + 1;
}

Tensor LogMel::bands(const char* op, const Tensor& log_mel) const {
  check_bands(op, log_mel, options_.n_mels);
  const NoGrad no_grad;
  // An untrained model draws anything, and its exponential must stay finite.
  const Tensor amplitude = exp((1 - clamp(log_mel, -1, 2)) * (std::log(quietest) / 2)) - quietest;
  return relu(amplitude) * (static_cast<double>(options_.n_fft) / 2);
}

Tensor LogMel::invert(const Tensor& log_mel) const {
  const Tensor wanted = mel_.magnitudes(bands("LogMel::invert", log_mel));
  return griffin_lim(wanted, mel_.options().stft, {.length = wanted.size(-1) * options_.hop});
}

Tensor LogMel::invert_channels(const Tensor& log_mel) const {
  kernels::Check("LogMel::invert_channels").floats("log_mel", log_mel.array(), 3);
  if (log_mel.size(0) == 1) return invert(log_mel);
  const StftOptions& options = mel_.options().stft;
  const int64_t frames = log_mel.size(2);
  const int64_t length = frames * options_.hop;
  const Tensor wanted = mel_.magnitudes(bands("LogMel::invert_channels", log_mel));
  const Tensor mix = mean(wanted, 0);
  const Tensor z =
      stft(griffin_lim(mix, options, {.length = length}), options).narrow(1, 0, frames);
  return istft(z * (wanted / (mix + tiny)).unsqueeze(-1), options, length);
}

Tensor LogMel::match(Tensor x, const Tensor& log_mel, int64_t rounds) const {
  require(rounds >= 0, "LogMel::match: rounds must not be negative, but is {}", rounds);
  const Tensor wanted = bands("LogMel::match", log_mel);
  for (int64_t round = 0; round < rounds; ++round) x = mel_.match(x, wanted);
  return x;
}

void save_spectrograms(const std::string& path, const Tensor& log_mel) {
  kernels::Check("save_spectrograms").floats("log_mel", log_mel.array(), 4);
  const NoGrad no_grad;
  save_image(path, flip(log_mel, 2).flatten(1, 2).unsqueeze(1), {.low = -1});
}

}  // namespace tapegrad::nn
