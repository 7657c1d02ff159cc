#include "io/audio/audio.h"
#include "nn/audio/sound_space.h"
#include "tapegrad/nn/audio/audio_pipeline.h"

namespace tapegrad::nn {
namespace {

Json spectrograms_json(const LogMelOptions& mel, int64_t frames, int64_t samples, bool panned) {
  Json config = Json::object({{"sample_rate", mel.sample_rate},
                              {"n_fft", mel.n_fft},
                              {"hop", mel.hop},
                              {"n_mels", mel.n_mels},
                              {"frames", frames},
                              {"samples", samples}});
  if (panned) config.set("panned", true);
  return config;
}

const bool has_spectrograms = register_component<Spectrograms>("Spectrograms");

}  // namespace

Spectrograms::Spectrograms(const LogMelOptions& mel, int64_t frames, int64_t samples, bool panned)
    : Spectrograms(spectrograms_json(mel, frames, samples, panned)) {}

Spectrograms::Spectrograms(const Json& config)
    : Space(config),
      log_mel(add("log_mel",
                  LogMel({.sample_rate = bounded(config["sample_rate"], 1, io::max_sample_rate),
                          .n_fft = bounded(config["n_fft"], 1, LogMelOptions::largest_n_fft),
                          .hop = bounded(config["hop"], 1, LogMelOptions::largest_n_fft),
                          .n_mels = bounded(config["n_mels"], 1, 16384)}))),
      frames(bounded(config["frames"], 1, int64_t{1} << 20U)),
      samples(bounded(config["samples"], 1, frames * log_mel.options().hop)),
      panned(config.get("panned", false)) {
  config.ignore({"_class_name"});
  config.reject_unknown_keys();
}

Tensor Spectrograms::encode(const Tensor& clips) const {
  Tensor pictures = log_mel(clips);
  if (!panned || pictures.size(-3) != 2) return pictures;
  const Pieces sides = unbind(pictures, -3);
  const Tensor difference = (sides[0] - sides[1]) / 2;
  return stack({sides[1] + difference, sign(difference) * sqrt(abs(difference))}, -3);
}

Tensor Spectrograms::decode(const Tensor& pictures) const {
  const Device device = buffers().front().device();
  return decode(pictures, [&](const Tensor& x) { return log_mel.invert_channels(x.to(device)); });
}

Tensor Spectrograms::decode(const Tensor& pictures,
                            const std::function<Tensor(const Tensor&)>& speak) const {
  const Tensor clips = empty({pictures.size(0), pictures.size(1), samples});
  for (int64_t i = 0; i < clips.size(0); ++i) {
    Tensor picture = pictures[i].to(float32);
    if (panned && picture.size(0) == 2) {
      const Tensor difference = picture[1] * abs(picture[1]);
      picture = stack({picture[0] + difference, picture[0] - difference});
    }
    const Tensor clip = speak(clamp(picture, -1)).narrow(1, 0, samples);
    clips[i].copy_(within_full_scale("Spectrograms::decode", clip));
  }
  return clips;
}

}  // namespace tapegrad::nn
