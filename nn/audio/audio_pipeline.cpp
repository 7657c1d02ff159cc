#include "tapegrad/nn/audio/audio_pipeline.h"

#include "core/arithmetic.h"
#include "io/file.h"
#include "kernels/checks.h"
#include "nn/audio/attack.h"
#include "nn/audio/streaming.h"
#include "nn/diffusion/classes.h"
#include "tapegrad/autograd/ops.h"
#include "tapegrad/autograd/tape.h"

namespace tapegrad {
namespace {

std::shared_ptr<const nn::Spectrograms> spectrograms_of(const nn::Space& space) {
  const auto* hits = dynamic_cast<const nn::Hits*>(&space);
  if (hits == nullptr) return std::make_shared<nn::Spectrograms>(space.json());
  const auto mel = nn::LogMelOptions::for_rate(hits->config().sample_rate);
  const int64_t samples = hits->config().samples;
  return std::make_shared<nn::Spectrograms>(mel, ceil_div(samples, mel.hop), samples);
}

}  // namespace

AudioPipeline AudioPipeline::load(const std::string& path, Device device) {
  return AudioPipeline(SavedModel::load(path), device);
}

AudioPipeline::AudioPipeline(const SavedModel& saved, Device device)
    : pipeline_(saved.require_task("audio"), device),
      space_(spectrograms_of(pipeline_.model().get<nn::Space>("audio"))) {
  Shape expected = {pipeline_.sample_shape()[0], log_mel().options().n_mels, space_->frames};
  if (const auto* hits = dynamic_cast<const nn::Hits*>(pipeline_.model().space())) {
    hits_ = std::make_shared<nn::Hits>(hits->config());
    expected = {1, hits->config().rows, hits->config().columns};
  }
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
  compare("the hop", &nn::LogMelOptions::hop);
  compare("n_mels", &nn::LogMelOptions::n_mels);
  require(differences.empty(), "the vocoder reads other spectrograms than the model draws: {}",
          differences);

  AudioPipeline result = *this;
  result.vocoder_ = vocoder;
  result.vocode_ = options;
  return result;
}

Tensor AudioPipeline::draw(SampleOptions options) const {
  const Tensor& from = options.from;
  if (!hits_ || !from.defined() || options.mask.defined()) return pipeline_.sample(options);
  if (options.label.empty()) options.inputs.merge(classless(pipeline_.model()));
  const Tensor drawn = pipeline_.sample(options);

  // A model of a few dozen hits takes any sound to the nearest of them, even with no noise. Where
  // that misses by a few dB, the source stays, except towards a strength of 1.
  const Tensor sources = (from.dim() == 3 ? from.unsqueeze(0) : from).to(drawn.options());
  const double strength = options.strength.value_or(DenoiseOptions().strength);
  const Tensor nearest = pipeline_.sample({.steps = options.steps,
                                           .from = sources,
                                           .strength = strength,
                                           .noise = zeros_like(sources),
                                           .inputs = classless(pipeline_.model())});
  const Tensor lost = 1 - exp(-square((sources - nearest) / 0.15));
  return lerp(drawn, sources, (1 - std::pow(strength, 6)) * lost);
}

Tensor AudioPipeline::speak(const Tensor& spectrograms) const {
  const kernels::Check check("AudioPipeline::speak");
  check.floats("the spectrograms", spectrograms.array(), 4);
  check.that(spectrograms.shape().slice(1, 4) == pipeline_.sample_shape(),
             "each spectrogram must be {}, but they are {}", pipeline_.sample_shape(),
             spectrograms.shape());
  const NoGrad no_grad;
  if (!vocoder_) return hits_ ? hits_->decode(spectrograms) : space_->decode(spectrograms);
  return space_->decode(hits_ ? log_mel()(hits_->decode(spectrograms)) : spectrograms,
                        [&](const Tensor& x) { return vocoder_->speak(x, vocode_); });
}

Tensor AudioPipeline::spectrogram_of(const std::string& path) const {
  const ClipInfo clip = ClipInfo::measure(path);
  ClipReader reader(path, clip, sample_rate());
  if (!hits_) {
    const Shape shape = pipeline_.sample_shape();
    return space_->encode(Tensor(reader.read(0, shape[2] * log_mel().options().hop, shape[0])));
  }
  require(clip.peak > 0, "{}: is silent, and so has no hit to vary", io::escaped(path));
  const int64_t onset =
      io::resampled_frames(nn::Attack::measure(path, clip).onset, clip.sample_rate, sample_rate());
  const nn::HitsConfig& config = hits_->config();
  return hits_->encode(Tensor(reader.read(onset, config.samples, config.channels)).unsqueeze(0))[0];
}

Tensor AudioPipeline::trimmed(const Tensor& clip) const {
  kernels::Check("AudioPipeline::trimmed").floats("the clip", clip.array(), 2);
  if (!hits_) return clip;
  const std::vector sizes = amax(abs(clip), 0).to_vector<float>();
  int64_t length = std::ssize(sizes);
  // Up to the last sample that 16 bits can hold, and a silent one.
  while (length > 1 && sizes[length - 2] < 0x1p-16F) --length;
  return clip.narrow(1, 0, length);
}

}  // namespace tapegrad
