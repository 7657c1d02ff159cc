#include <algorithm>
#include <bit>
#include <cmath>

#include "core/arithmetic.h"
#include "tapegrad/nn/audio/audio_pipeline.h"
#include "train/tasks/clip_tasks.h"
#include "train/tasks/network_choice.h"

namespace tapegrad::train {
namespace {

/// The spectrograms that suit the options and the clips. A width of 0 is free.
nn::Spectrograms fit_spectrograms(int64_t rate, int64_t samples, int64_t n_mels, int64_t width,
                                  const AudioFolder& folder) {
  nn::LogMelOptions mel = nn::LogMelOptions::for_rate(rate);
  if (n_mels != 0) mel.n_mels = n_mels;
  const int64_t wanted =
      samples != 0 ? samples : std::llround(folder.typical_seconds() * static_cast<double>(rate));
  int64_t frames = ceil_div(wanted, mel.hop);
  if (width != 0) {
    frames = width;
    const int64_t hop = round_up(ceil_div(wanted, frames), 8);
    mel.hop = samples != 0 ? hop : std::clamp(hop, mel.hop, 2 * mel.hop);
    mel.n_fft = static_cast<int64_t>(std::bit_ceil<uint64_t>(3 * mel.hop));
  } else if (samples == 0) {
    frames = std::clamp<int64_t>(round_up(frames, 8), 16, 128);
  }
  return {mel, frames, samples != 0 ? samples : frames * mel.hop};
}

nn::Spectrograms choose_spectrograms(const TaskSetup& setup, const NetworkChoice& choice,
                                     const AudioFolder& folder) {
  const TrainOptions& options = setup.options;
  int64_t rate = options.sample_rate;
  if (!setup.base.empty()) {
    const SavedModel saved = {.settings = setup.base};
    nn::Spectrograms base(Json::parse(saved.setting("audio"), saved.source));
    const nn::LogMelOptions& mel = base.log_mel.options();
    if (rate == 0) rate = mel.sample_rate;
    const int64_t samples = samples_of(options, rate);
    if (rate == mel.sample_rate && (samples == 0 || samples == base.samples) &&
        choice.height == mel.n_mels && choice.width == base.frames) {
      return base;
    }
  }
  if (rate == 0) rate = folder.sample_rate();
  const int64_t samples = samples_of(options, rate);
  const bool width_is_set = choice.is_width_chosen || samples == 0;
  return fit_spectrograms(rate, samples, choice.height, width_is_set ? choice.width : 0, folder);
}

class AudioTask : public DiffusionTask {
 public:
  using DiffusionTask::DiffusionTask;

  Recipe recipe() const override {
    Recipe recipe = DiffusionTask::recipe();
    recipe.batch_size = std::min<int64_t>(recipe.batch_size, 16);
    recipe.graph = true;
    return recipe;
  }

  std::vector<std::string> describe() const override {
    return {described(model().get<nn::Spectrograms>("audio").log_mel.options())};
  }

  void write_samples(const SavedModel& averaged, const std::string& stem,
                     Device device) const override {
    const AudioPipeline audio(averaged, device);
    const int64_t count = std::clamp<int64_t>(std::ssize(audio.pipeline().config().classes), 4, 10);
    const Tensor spectrograms = audio.pipeline().sample({.count = count});
    write_clips(stem, audio.speak(spectrograms), audio.sample_rate(), spectrograms);
  }
};

std::vector<Option> audio_options(TrainOptions& options) {
  return joined({diffusion_options(options), clip_options(options)});
}

std::unique_ptr<Task> make_audio_task(const TaskSetup& setup) {
  const NetworkChoice choice(setup);
  AudioFolder folder(setup.options.data, choice.labels, split_of(setup));
  nn::Model parts;
  const nn::Spectrograms& space = parts.add("audio", choose_spectrograms(setup, choice, folder));
  const nn::LogMelOptions mel = space.log_mel.options();
  const int64_t channels =
      choice.channels != 0 ? choice.channels : std::min<int64_t>(folder.channels(), 2);
  const auto clips = std::make_shared<AudioDataset>(
      std::move(folder), AudioDatasetOptions{.sample_rate = static_cast<int>(mel.sample_rate),
                                             .channels = channels,
                                             .samples = space.frames * mel.hop,
                                             .keep_attacks = true,
                                             .random_segments = !setup.held_out});
  const Shape shape = {channels, mel.n_mels, space.frames};
  return std::make_unique<AudioTask>(
      setup, choice.model(std::move(parts), shape, clips->classes(), {.guidance = 3}), clips);
}

const bool has_audio_task = register_task(
    {.name = "audio", .options = audio_options, .make = make_audio_task, .starts_from_any = false});

}  // namespace
}  // namespace tapegrad::train
