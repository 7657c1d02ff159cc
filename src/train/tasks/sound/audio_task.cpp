#include <algorithm>
#include <bit>
#include <cmath>

#include "core/arithmetic.h"
#include "core/check.h"
#include "tapegrad/autograd/ops/shape.h"
#include "tapegrad/nn/audio/audio_pipeline.h"
#include "train/tasks/network_choice.h"
#include "train/tasks/picture_defaults.h"
#include "train/tasks/sound/hit_data.h"

namespace tapegrad::train {
namespace {

/// The spectrograms that suit the options and the clips. A width of 0 is free.
nn::Spectrograms fit_spectrograms(int64_t rate, int64_t samples, int64_t n_mels, int64_t width,
                                  bool panned, const AudioFolder& folder) {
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
  return {mel, frames, samples != 0 ? samples : frames * mel.hop, panned};
}

nn::Spectrograms choose_spectrograms(const TaskSetup& setup, const NetworkChoice& choice,
                                     int64_t channels, const AudioFolder& folder) {
  const TrainOptions& options = setup.options;
  int64_t rate = options.sample_rate;
  // A model file's channels are those of the sound.
  bool panned = channels == 2 && options.model.empty();
  if (!setup.base.empty()) {
    const SavedModel saved = {.settings = setup.base};
    nn::Spectrograms base(Json::parse(saved.setting("audio"), saved.source));
    const nn::LogMelOptions& mel = base.log_mel.options();
    panned = base.panned;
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
  return fit_spectrograms(rate, samples, choice.height, width_is_set ? choice.width : 0, panned,
                          folder);
}

nn::HitsConfig choose_hits(const TaskSetup& setup, const NetworkChoice& choice,
                           const AudioFolder& folder, const std::vector<nn::Attack>& attacks) {
  const TrainOptions& options = setup.options;
  require(options.channels <= 2, "train audio: one-shots have 1 or 2 `channels`, not {}",
          options.channels);
  nn::HitsConfig config;
  if (setup.base.empty()) {
    config = nn::HitsConfig::for_rate(options.sample_rate != 0 ? options.sample_rate
                                                               : folder.sample_rate());
    config.channels = std::min<int64_t>(folder.channels(), 2);
    const double seconds = std::clamp(typical_hit_seconds(folder, attacks), 0.05, 8.0);
    config.samples = std::llround(std::ceil(seconds * static_cast<double>(config.sample_rate)));
  } else {
    config = nn::Hits(base_setting(setup, "audio")).config();
    if (options.sample_rate != 0) {
      config.samples = ceil_div(config.samples * options.sample_rate, config.sample_rate);
      config.sample_rate = options.sample_rate;
    }
  }
  if (options.seconds != 0) config.samples = samples_of(options, config.sample_rate);
  if (options.channels != 0) config.channels = options.channels;
  if (choice.height != 0) config.rows = choice.height;
  if (choice.width != 0) config.columns = choice.width;
  return config;
}

class AudioTask : public DiffusionTask {
 public:
  AudioTask(const TaskSetup& setup, DiffusionModel model, std::shared_ptr<const Dataset> data,
            double semitones)
      : DiffusionTask(setup, std::move(model), std::move(data)), semitones_(semitones) {
    if (setup.base.empty()) start_quietly(this->model().network());
  }

  Recipe recipe() const override {
    Recipe recipe = DiffusionTask::recipe();
    recipe.batch_size = hits() != nullptr ? 16 : std::min<int64_t>(recipe.batch_size, 16);
    if (hits() != nullptr) recipe.steps = 5000;
    recipe.prefers_muon = true;
    if (options().optimizer != "adamw") recipe.lr *= 3;
    recipe.graph = true;
    return recipe;
  }

  std::vector<std::string> describe() const override {
    std::vector<std::string> lines;
    if (semitones_ > 0) lines.push_back(described_transposing(semitones_));
    lines.push_back(
        hits() != nullptr
            ? text("one-shots: each starts at its onset, and samples end when they have died away "
                   "(`one_shots`)")
            : described(model().get<nn::Spectrograms>("audio").log_mel.options()));
    return lines;
  }

  void write_samples(const SavedModel& averaged, const std::string& stem,
                     Device device) const override {
    const AudioPipeline audio(averaged, device);
    const int64_t count = std::clamp<int64_t>(std::ssize(audio.pipeline().config().classes), 4, 10);
    const Tensor pictures = audio.pipeline().sample({.count = count});
    std::vector<Tensor> clips;
    for (const Tensor& clip : unbind(audio.speak(pictures))) clips.push_back(audio.trimmed(clip));
    write_clips(stem, clips, audio.sample_rate(), pictures);
  }

 private:
  const nn::Hits* hits() const { return dynamic_cast<const nn::Hits*>(model().space()); }

  double semitones_;
};

std::vector<Option> audio_options(TrainOptions& options) {
  return joined(
      {diffusion_options(options),
       clip_options(options),
       {choice_option("one_shots", options.extra["one_shots"], {{"yes", true}, {"no", false}},
                      "Learn hits that start at once and die away (default: as most clips are)")}});
}

std::unique_ptr<Task> make_hits_task(const TaskSetup& setup, const NetworkChoice& choice,
                                     AudioFolder folder, const std::vector<nn::Attack>& attacks) {
  nn::Model parts;
  const nn::Hits& space = parts.add("audio", nn::Hits(choose_hits(setup, choice, folder, attacks)));
  const bool may_transpose = attacks.size() < 300 && !are_notes(folder.files().classes());
  const double semitones =
      setup.held_out ? 0 : setup.options.extra_or("transpose", may_transpose ? 1.5 : 0);
  const auto pictures = hit_pictures(std::move(folder), attacks, space, semitones);
  const Shape shape = pictures->item_shape();
  // Fewer steps end at a noise that still hides the fine detail.
  ModelDefaults defaults = {.steps = 50, .noise_shift = 1.7};
  if (setup.base.empty() && setup.options.model.empty()) {
    const bool folds = setup.options.objective.value_or(Objective::velocity) == Objective::velocity;
    defaults.patch = folds ? 4 : 1;
    if (folds) defaults.unet = default_unet(shape.numel() / 16, {64, 64, 96});
  }
  return std::make_unique<AudioTask>(
      setup, choice.model(std::move(parts), shape, pictures->classes(), defaults), pictures,
      semitones);
}

std::unique_ptr<Task> make_spectrograms_task(const TaskSetup& setup, const NetworkChoice& choice,
                                             AudioFolder folder) {
  const int64_t channels =
      choice.channels != 0 ? choice.channels : std::min<int64_t>(folder.channels(), 2);
  nn::Model parts;
  const nn::Spectrograms& space =
      parts.add("audio", choose_spectrograms(setup, choice, channels, folder));
  const nn::LogMelOptions mel = space.log_mel.options();
  const double semitones = setup.held_out ? 0 : setup.options.extra_or("transpose", 0.0);
  const AudioDatasetOptions items = {.sample_rate = static_cast<int>(mel.sample_rate),
                                     .channels = channels,
                                     .samples = space.frames * mel.hop,
                                     .keep_attacks = true,
                                     .random_segments = !setup.held_out,
                                     .excerpts = transposed(folder.excerpts(), semitones)};
  const auto clips = std::make_shared<AudioDataset>(std::move(folder), items);
  const Shape shape = {channels, mel.n_mels, space.frames};
  return std::make_unique<AudioTask>(
      setup, choice.model(std::move(parts), shape, clips->classes(), {.guidance = 3}), clips,
      semitones);
}

std::unique_ptr<Task> make_audio_task(const TaskSetup& setup) {
  const TrainOptions& options = setup.options;
  const NetworkChoice choice(setup);
  AudioFolder folder(options.data, choice.labels, split_of(setup));
  auto one_shots = options.extra_or<std::optional<bool>>("one_shots", {});
  if (!setup.base.empty()) {
    const bool base = base_setting(setup, "audio").get("_class_name", Json()) == "Hits";
    require(one_shots.value_or(base) == base,
            "train audio: `one_shots` cannot change, as the model's weights fit no other pictures");
    one_shots = base;
  }
  // A size, from a flag or a file, is that of a spectrogram.
  if (!options.model.empty() || options.width != 0 || options.channels > 2) {
    one_shots = one_shots.value_or(false);
  }
  if (one_shots == false) return make_spectrograms_task(setup, choice, std::move(folder));
  const std::vector<nn::Attack> attacks = attacks_of(folder);
  const int64_t count = std::ranges::count_if(attacks, &nn::Attack::is_one_shot);
  return one_shots.value_or(3 * count >= 2 * std::ssize(attacks))
             ? make_hits_task(setup, choice, std::move(folder), attacks)
             : make_spectrograms_task(setup, choice, std::move(folder));
}

const bool has_audio_task = register_task(
    {.name = "audio", .options = audio_options, .make = make_audio_task, .starts_from_any = false});

}  // namespace
}  // namespace tapegrad::train
