#include "tapegrad/nn/audio/audio_pipeline.h"

#include "io/audio/audio.h"
#include "kernels/checks.h"
#include "nn/audio/streaming.h"
#include "nn/finite.h"
#include "tapegrad/autograd/ops.h"
#include "tapegrad/autograd/tape.h"

namespace tapegrad {
namespace {

int64_t number(const Json& config, const char* key, int64_t most) {
  const auto value = config.get<int64_t>(key);
  if (value < 1 || value > most) config[key].reject(text("from 1 to {}", most));
  return value;
}

const bool has_spectrograms = nn::register_component<nn::Spectrograms>("Spectrograms");

}  // namespace

nn::Spectrograms::Spectrograms(const LogMelOptions& mel, int64_t frames, int64_t samples)
    : Spectrograms(Json::object({{"sample_rate", mel.sample_rate},
                                 {"n_fft", mel.n_fft},
                                 {"hop", mel.hop},
                                 {"n_mels", mel.n_mels},
                                 {"frames", frames},
                                 {"samples", samples}})) {}

nn::Spectrograms::Spectrograms(const Json& config)
    : Space(config),
      log_mel(
          add("log_mel", LogMel({.sample_rate = number(config, "sample_rate", io::max_sample_rate),
                                 .n_fft = number(config, "n_fft", LogMelOptions::largest_n_fft),
                                 .hop = number(config, "hop", LogMelOptions::largest_n_fft),
                                 .n_mels = number(config, "n_mels", 16384)}))),
      frames(number(config, "frames", int64_t{1} << 20U)),
      samples(number(config, "samples", frames * log_mel.options().hop)) {
  config.ignore({"_class_name"});
  config.reject_unknown_keys();
}

Tensor nn::Spectrograms::decode(const Tensor& pictures) const {
  const Device device = buffers().front().device();
  return decode(pictures, [&](const Tensor& x) { return log_mel.invert_channels(x.to(device)); });
}

Tensor nn::Spectrograms::decode(const Tensor& pictures,
                                const std::function<Tensor(const Tensor&)>& speak) const {
  const Tensor clips = empty({pictures.size(0), pictures.size(1), samples});
  for (int64_t i = 0; i < clips.size(0); ++i) {
    const Tensor clip = speak(clamp(pictures[i], -1).to(float32)).narrow(1, 0, samples);
    require_finite_result("Spectrograms::decode", clip);
    clips[i].copy_(clip / clamp(amax(abs(clip)) / model_peak, 1));
  }
  return clips;
}

AudioPipeline AudioPipeline::load(const std::string& path, Device device) {
  return AudioPipeline(SavedModel::load(path), device);
}

AudioPipeline::AudioPipeline(const SavedModel& saved, Device device)
    : pipeline_(saved.require_task("audio"), device),
      space_(std::make_shared<nn::Spectrograms>(
          pipeline_.model().get<nn::Spectrograms>("audio").json())) {
  const Shape expected = {pipeline_.sample_shape()[0], log_mel().options().n_mels, space_->frames};
  require(pipeline_.sample_shape() == expected,
          "{}: its spectrograms are {}, but its network draws {}", saved.source, expected,
          pipeline_.sample_shape());
}

AudioPipeline AudioPipeline::with_vocoder(const Vocoder& vocoder,
                                          const VocodeOptions& options) const {
  const nn::LogMelOptions& ours = log_mel().options();
  const nn::LogMelOptions& theirs = vocoder.log_mel().options();
  std::string differences;
  const auto compare = [&](const char* name, int64_t nn::LogMelOptions::* field) {
    if (ours.*field == theirs.*field) return;
    differences += text("{}{} is {} in the model and {} in the vocoder",
                        differences.empty() ? "" : "; ", name, ours.*field, theirs.*field);
  };
  compare("the sample rate", &nn::LogMelOptions::sample_rate);
  compare("n_fft", &nn::LogMelOptions::n_fft);
  compare("the hop (the product of upsample_strides)", &nn::LogMelOptions::hop);
  compare("n_mels", &nn::LogMelOptions::n_mels);
  require(differences.empty(), "the vocoder reads other spectrograms than the model draws: {}",
          differences);

  AudioPipeline result = *this;
  result.vocoder_ = vocoder;
  result.vocode_ = options;
  return result;
}

Tensor AudioPipeline::speak(const Tensor& spectrograms) const {
  const kernels::Check check("AudioPipeline::speak");
  check.floats("the spectrograms", spectrograms.array(), 4);
  check.that(spectrograms.shape().slice(1, 4) == pipeline_.sample_shape(),
             "each spectrogram must be {}, but they are {}", pipeline_.sample_shape(),
             spectrograms.shape());
  const NoGrad no_grad;
  if (!vocoder_) return space_->decode(spectrograms);
  return space_->decode(spectrograms, [&](const Tensor& x) { return vocoder_->speak(x, vocode_); });
}

Tensor AudioPipeline::spectrogram_of(const std::string& path) const {
  const Shape shape = pipeline_.sample_shape();
  ClipReader reader(path, ClipInfo::measure(path), sample_rate());
  return log_mel()(Tensor(reader.read(0, shape[2] * log_mel().options().hop, shape[0])));
}

}  // namespace tapegrad
