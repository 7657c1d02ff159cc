#pragma once

#include <memory>
#include <optional>
#include <string>

#include "tapegrad/core/held.h"
#include "tapegrad/nn/audio/hits.h"
#include "tapegrad/nn/audio/vocoder.h"
#include "tapegrad/nn/diffusion/pipeline.h"

namespace tapegrad {

namespace nn {

/// The space of words, loops and the like: clips (N, channels, samples) as log-mel pictures of a
/// fixed size.
class Spectrograms : public Space {
 public:
  /// The frames may cover a little more than the samples. If `panned`, the two channels of a
  /// picture are the mean of left and right and the root of their difference, so that a network's
  /// small errors leave the middle in the middle.
  Spectrograms(const LogMelOptions& mel, int64_t frames, int64_t samples, bool panned = false);
  explicit Spectrograms(const Json& config);

  Tensor encode(const Tensor& clips) const override;
  /// By Griffin-Lim, to clips on the CPU that stay within full scale.
  Tensor decode(const Tensor& pictures) const override;
  /// The same by a function that takes one picture (channels, n_mels, frames) to its sound.
  Tensor decode(const Tensor& pictures, const std::function<Tensor(const Tensor&)>& speak) const;

  const LogMel& log_mel;
  const int64_t frames;
  const int64_t samples;
  const bool panned;
};

}  // namespace nn

/// A model of the task "audio": a Pipeline that draws pictures of sound, and a way to hear them.
/// Many threads may sample at once.
///
///     const auto drums = AudioPipeline::load("runs/drums");
///     save_audio("kick.wav", drums.sample({.label = "kick"})[0], drums.sample_rate());
class AudioPipeline {
 public:
  /// Reads a run, its checkpoint or either kind of export.
  static AudioPipeline load(const std::string& path, Device device = cpu);
  explicit AudioPipeline(const SavedModel& saved, Device device = cpu);

  /// This pipeline with a vocoder in place of Griffin-Lim. Their spectrograms must agree. One-shots
  /// need none, and pass through it as a recording would.
  AudioPipeline with_vocoder(const Vocoder& vocoder, const VocodeOptions& options = {}) const;

  /// Clips (count, channels, samples) on the CPU, none beyond full scale. `options.from` and
  /// `options.noise` are shaped as spectrograms.
  Tensor sample(const SampleOptions& options = {}) const { return speak(draw(options)); }

  /// The two halves of sample(). Variations of a one-shot are of no class unless they are given
  /// one, and keep what the model could not have drawn of their source.
  Tensor draw(SampleOptions options = {}) const;
  Tensor speak(const Tensor& spectrograms) const;
  /// The picture of a file's beginning, for `SampleOptions::from`.
  Tensor spectrogram_of(const std::string& path) const;
  /// A one-shot (channels, samples) up to where it has died away. Any other clip stays as it is.
  Tensor trimmed(const Tensor& clip) const;

  /// Whether its space is nn::Hits, and not nn::Spectrograms.
  bool makes_one_shots() const { return hits_ != nullptr; }
  int sample_rate() const { return static_cast<int>(log_mel().options().sample_rate); }
  const Pipeline& pipeline() const { return pipeline_; }
  const nn::LogMel& log_mel() const { return space_->log_mel; }

 private:
  Pipeline pipeline_;
  /// On the CPU, wherever the network is.
  Held<std::shared_ptr<const nn::Spectrograms>> space_;
  /// If there are these, `space_` is only what a vocoder reads.
  std::shared_ptr<const nn::Hits> hits_;
  std::optional<Vocoder> vocoder_;
  VocodeOptions vocode_;
};

}  // namespace tapegrad
