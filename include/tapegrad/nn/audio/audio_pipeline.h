#pragma once

#include <memory>
#include <optional>
#include <string>

#include "tapegrad/core/held.h"
#include "tapegrad/nn/audio/vocoder.h"
#include "tapegrad/nn/diffusion/pipeline.h"

namespace tapegrad {

namespace nn {

/// The space of audio models: clips (N, channels, samples) as log-mel pictures of a fixed size.
class Spectrograms : public Space {
 public:
  /// The frames may cover a little more than the samples.
  Spectrograms(const LogMelOptions& mel, int64_t frames, int64_t samples);
  explicit Spectrograms(const Json& config);

  Tensor encode(const Tensor& clips) const override { return log_mel(clips); }
  /// By Griffin-Lim, to clips on the CPU that stay within full scale.
  Tensor decode(const Tensor& pictures) const override;
  /// The same by a function that takes one picture (channels, n_mels, frames) to its sound.
  Tensor decode(const Tensor& pictures, const std::function<Tensor(const Tensor&)>& speak) const;

  const LogMel& log_mel;
  const int64_t frames;
  const int64_t samples;
};

}  // namespace nn

/// A model of the task "audio": a Pipeline that draws spectrograms, and a way to hear them. Many
/// threads may sample at once.
///
///     const auto drums = AudioPipeline::load("runs/drums");
///     save_audio("kick.wav", drums.sample({.label = "kick"})[0], drums.sample_rate());
class AudioPipeline {
 public:
  /// Reads a run, its checkpoint or either kind of export.
  static AudioPipeline load(const std::string& path, Device device = cpu);
  explicit AudioPipeline(const SavedModel& saved, Device device = cpu);

  /// This pipeline with a vocoder in place of Griffin-Lim. Their spectrograms must agree.
  AudioPipeline with_vocoder(const Vocoder& vocoder, const VocodeOptions& options = {}) const;

  /// Clips (count, channels, samples) on the CPU, none beyond full scale. `options.from` and
  /// `options.noise` are shaped as spectrograms.
  Tensor sample(const SampleOptions& options = {}) const {
    return speak(pipeline_.sample(options));
  }

  /// The second half of sample(), for spectrograms (count, channels, n_mels, frames).
  Tensor speak(const Tensor& spectrograms) const;
  /// The spectrogram of a file's beginning, for `SampleOptions::from`.
  Tensor spectrogram_of(const std::string& path) const;

  int sample_rate() const { return static_cast<int>(log_mel().options().sample_rate); }
  const Pipeline& pipeline() const { return pipeline_; }
  const nn::LogMel& log_mel() const { return space_->log_mel; }

 private:
  Pipeline pipeline_;
  /// On the CPU, wherever the network is.
  Held<std::shared_ptr<const nn::Spectrograms>> space_;
  std::optional<Vocoder> vocoder_;
  VocodeOptions vocode_;
};

}  // namespace tapegrad
