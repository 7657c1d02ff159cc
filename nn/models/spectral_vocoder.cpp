#include "tapegrad/nn/models/spectral_vocoder.h"

#include <cmath>

#include "kernels/checks.h"
#include "nn/models/audio_configs.h"
#include "tapegrad/autograd/ops.h"
#include "tapegrad/kernels/dispatch.h"

namespace tapegrad::nn {
namespace {

Tensor filters_at(const SpectralVocoderConfig& config, int64_t n_fft) {
  return mel_filterbank({.sample_rate = config.sample_rate,
                         .n_fft = n_fft,
                         .n_mels = config.n_mels,
                         .scale = MelScale::htk});
}

/// (bins, n_mels): each bin as a blend of the two bands around it.
Tensor blends(const SpectralVocoderConfig& config) {
  const Tensor filters = filters_at(config, 2 * config.hop()).transpose(0, 1).contiguous();
  // No filter reaches the two ends.
  filters[0][0].fill_(1);
  filters[-1][-1].fill_(1);
  return filters / sum(filters, 1, true);
}

const bool has_spectral_vocoder =
    register_component<SpectralVocoder, SpectralVocoderConfig>(SpectralVocoderConfig::class_name);

}  // namespace

SpectralVocoder::SpectralVocoder(const SpectralVocoderConfig& config)
    : Component(Json::parse(config.to_json(), "SpectralVocoder")),
      config_(checked(config)),
      network_(add("network",
                   SpectraNetwork(config.n_mels, config.hop(), {config.width, config.blocks}))),
      spread_(add_buffer("spread", blends(config), {.persistent = false})),
      offsets_(add_buffer("offsets", zeros({config.hop() + 1}), {.persistent = false})) {
  // A band is the sum of its bins, and LogMel has mapped its logarithm to [-1, 1].
  const double scale = -std::log(LogMel::quietest) / 2;
  const Tensor widths = clamp(sum(filters_at(config, config.n_fft), 1), 1);
  offsets_.copy_(-sum(spread_ * (log(widths) + scale), 1));
  spread_.mul_(scale);
  remember<SpectralVocoder>(config);
}

Spectra SpectralVocoder::operator()(const Tensor& log_mel) const {
  require_not_moved();
  const kernels::Check check("SpectralVocoder");
  check.floats("the spectrogram", log_mel.array(), 3);
  check.that(log_mel.size(1) == config_.n_mels && log_mel.size(2) > 0,
             "the spectrogram must be (N, {}, frames), but is {}", config_.n_mels, log_mel.shape());
  Spectra spectra = network_(2 * log_mel.transpose(1, 2));
  const Tensor bands = log_mel.transpose(1, 2).to(spectra.levels.dtype());
  const Tensor next = cat({bands.slice(1, 1), bands.slice(1, -1)}, 1);
  const Tensor twice_as_often = stack({bands, lerp(bands, next, 0.5)}, 2).flatten(1, 2);
  const kernels::Bf16Products in_float32(false);
  spectra.levels = spectra.levels + linear(twice_as_often, spread_, offsets_);
  return spectra;
}

}  // namespace tapegrad::nn
