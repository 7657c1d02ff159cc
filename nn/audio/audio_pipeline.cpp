#include "tapegrad/nn/audio/audio_pipeline.h"

#include "kernels/checks.h"
#include "nn/audio/settings.h"
#include "nn/audio/streaming.h"
#include "nn/audio/trained.h"
#include "nn/finite.h"
#include "tapegrad/autograd/ops.h"
#include "tapegrad/autograd/tape.h"

namespace tapegrad {

AudioPipeline AudioPipeline::load(const std::string& path, Device device) {
  return AudioPipeline(SavedModel::load(path), device);
}

AudioPipeline::AudioPipeline(const SavedModel& saved, Device device)
    : pipeline_(of_task(saved, "audio"), device) {
  const auto [mel, frames, samples] = AudioSettings::read(saved);
  const Shape size = pipeline_.sample_shape().slice(1, 3);
  require(size == Shape{mel.n_mels, frames},
          "{}: its spectrograms are {}, but its network draws {}", saved.source,
          Shape{mel.n_mels, frames}, size);
  log_mel_ = std::make_shared<nn::LogMel>(mel);
  samples_ = samples;
}

AudioPipeline AudioPipeline::with_vocoder(const Vocoder& vocoder,
                                          const VocodeOptions& options) const {
  const nn::LogMelOptions& ours = log_mel_->options();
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
  const Tensor clips = empty({spectrograms.size(0), spectrograms.size(1), samples_});
  for (int64_t i = 0; i < clips.size(0); ++i) {
    const Tensor picture = clamp(spectrograms[i], -1).to({.dtype = float32, .device = cpu});
    const Tensor sound =
        vocoder_ ? vocoder_->speak(picture, vocode_) : log_mel_->invert_channels(picture);
    const Tensor clip = sound.narrow(1, 0, samples_);
    require_finite_result("AudioPipeline::speak", clip);
    clips[i].copy_(clip / clamp(amax(abs(clip)) / model_peak, 1));
  }
  return clips;
}

Tensor AudioPipeline::spectrogram_of(const std::string& path) const {
  const Shape shape = pipeline_.sample_shape();
  ClipReader reader(path, ClipInfo::measure(path), sample_rate());
  return log_mel()(Tensor(reader.read(0, shape[2] * log_mel_->options().hop, shape[0])));
}

}  // namespace tapegrad
