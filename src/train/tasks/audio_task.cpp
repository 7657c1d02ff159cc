#include <algorithm>
#include <bit>
#include <cmath>

#include "core/arithmetic.h"
#include "core/check.h"
#include "nn/audio/settings.h"
#include "tapegrad/autograd/ops/shape.h"
#include "tapegrad/nn/audio/audio_pipeline.h"
#include "train/tasks/clip_tasks.h"
#include "train/tasks/diffusion_task.h"
#include "train/tasks/tasks.h"

namespace tapegrad::train {
namespace {

/// The spectrograms that suit the options and the clips. A width of 0 is free.
AudioSettings fit_settings(int rate, int64_t samples, int64_t n_mels, int64_t width,
                           const AudioFolder& folder) {
  nn::LogMelOptions mel = nn::LogMelOptions::for_rate(rate);
  if (n_mels != 0) mel.n_mels = n_mels;
  const int64_t wanted = samples != 0 ? samples : std::llround(folder.typical_seconds() * rate);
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

AudioSettings choose_settings(const TaskSetup& setup, const Blueprint& given,
                              const AudioFolder& folder) {
  const TrainOptions& options = setup.options;
  std::optional<AudioSettings> base;
  if (!setup.base.empty()) base = AudioSettings::read({.settings = setup.base});
  int rate = options.sample_rate;
  if (rate == 0) rate = base ? static_cast<int>(base->mel.sample_rate) : folder.sample_rate();
  const int64_t samples = samples_of(options, rate);
  if (base && rate == base->mel.sample_rate && (samples == 0 || samples == base->samples) &&
      given.height == base->mel.n_mels && given.width == base->frames) {
    return *base;
  }
  const bool width_is_set = given.is_width_chosen || samples == 0;
  return fit_settings(rate, samples, given.height, width_is_set ? given.width : 0, folder);
}

class AudioTask : public DiffusionTask {
 public:
  AudioTask(const TaskSetup& setup, const DiffusionPlan& plan, const nn::LogMelOptions& mel)
      : DiffusionTask(setup, plan), log_mel_(mel), multiple_(plan.unet.size_multiple()) {}

  Recipe recipe() const override {
    Recipe recipe = DiffusionTask::recipe();
    recipe.batch_size = std::min<int64_t>(recipe.batch_size, 16);
    return recipe;
  }

  std::vector<std::string> describe() const override { return {described(log_mel_.options())}; }

  void to(Device device) override {
    DiffusionTask::to(device);
    log_mel_.to(device);
  }

  void write_samples(const SavedModel& averaged, const std::string& stem,
                     Device device) const override {
    const AudioPipeline model(averaged, device);
    const int64_t count = std::clamp<int64_t>(std::ssize(model.pipeline().config().classes), 4, 10);
    const Tensor spectrograms = model.pipeline().sample({.count = count});
    write_clips(stem, model.speak(spectrograms), model.sample_rate(), spectrograms);
  }

 protected:
  Tensor clean(const Batch& batch) const override {
    const Tensor x = log_mel_(batch.clips);
    const auto missing = [&](int dim) { return round_up(x.size(dim), multiple_) - x.size(dim); };
    return pad(x, {0, missing(3), 0, missing(2)}, PadMode::replicate);
  }

 private:
  nn::LogMel log_mel_;
  int64_t multiple_;
};

}  // namespace

std::unique_ptr<Task> make_audio_task(const TaskSetup& setup) {
  require(!setup.options.flip, "train audio: --flip is for images");
  const Blueprint given = blueprint(setup);
  AudioFolder folder(setup.options.data, given.labels, split_of(setup));
  const AudioSettings settings = choose_settings(setup, given, folder);
  const auto [mel, frames, samples] = settings;
  const int64_t channels =
      given.channels != 0 ? given.channels : std::min<int64_t>(folder.channels(), 2);
  const AudioDatasetOptions items = {.sample_rate = static_cast<int>(mel.sample_rate),
                                     .channels = channels,
                                     .samples = frames * mel.hop,
                                     .keep_attacks = true,
                                     .random_segments = !setup.held_out};
  const DiffusionPlan plan = {.data = std::make_shared<AudioDataset>(std::move(folder), items),
                              .unet = given.unet(mel.n_mels, frames),
                              .sample_shape = {channels, mel.n_mels, frames},
                              .guidance = 3,
                              .settings = {{"audio", settings.to_json()}}};
  return std::make_unique<AudioTask>(setup, plan, mel);
}

}  // namespace tapegrad::train
