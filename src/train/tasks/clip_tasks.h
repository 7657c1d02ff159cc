#pragma once

#include <algorithm>
#include <memory>
#include <string>

#include "core/arithmetic.h"
#include "io/audio/audio.h"
#include "io/file.h"
#include "tapegrad/data/audio_dataset.h"
#include "tapegrad/nn/audio/spectrogram.h"
#include "tapegrad/train/task.h"

// What the audio, vocoder and codec tasks share.

namespace tapegrad::train {

std::vector<Option> clip_options(TrainOptions& options);
/// Those of a task that learns from mono waves without labels.
std::vector<Option> wave_options(TrainOptions& options);

/// The option `seconds` at this rate, or 0 if it is not given.
int64_t samples_of(const TrainOptions& options, int64_t rate);

/// A line for the user.
std::string described(const nn::LogMelOptions& mel);

/// Writes clips (N, channels, samples) as STEM-0.wav and so on, and spectrograms as STEM.png.
void write_clips(const std::string& stem, const Tensor& clips, int rate,
                 const Tensor& spectrograms);

/// A few items of the data, always the same ones, as (N, channels, samples).
Tensor examples(const Dataset& data);

inline Split split_of(const TaskSetup& setup) {
  return setup.held_out ? Split::held_out : Split::training;
}

template <class WaveTask>
std::unique_ptr<Task> make_wave_task(const TaskSetup& setup) {
  return std::make_unique<WaveTask>(setup, AudioFolder(setup.options.data, {}, split_of(setup)));
}

/// A vocoder's or codec's config: the base's or one that suits the data, then as the model file
/// says, and then as the options say.
template <class Config>
Config wave_config(const TaskSetup& setup, const AudioFolder& folder) {
  const TrainOptions& options = setup.options;
  const std::string changes =
      options.model.empty() ? "{}" : io::read_file(options.model, io::max_json_file_bytes);
  const int64_t rate =
      io::Json::parse(changes, options.model).get<int64_t>("sample_rate", folder.sample_rate());
  const int64_t suited = std::clamp<int64_t>(options.sample_rate != 0 ? options.sample_rate : rate,
                                             1, io::max_sample_rate);
  Config config = setup.base.empty()
                      ? Config::for_rate(suited)
                      : Config::from_json(SavedModel{.settings = setup.base}.setting("model"));
  if (!options.model.empty()) config = config.with_json(changes, options.model);
  if (options.sample_rate != 0) config.sample_rate = options.sample_rate;
  if (const int64_t samples = samples_of(options, config.sample_rate); samples != 0) {
    config.segment_samples = round_up(samples, config.hop());
  }
  return config;
}

template <class Config>
std::shared_ptr<const AudioDataset> wave_data(const TaskSetup& setup, AudioFolder folder,
                                              const Config& config) {
  const AudioDatasetOptions items = {.sample_rate = static_cast<int>(config.sample_rate),
                                     .samples = config.segment_samples,
                                     .random_segments = !setup.held_out};
  return std::make_shared<AudioDataset>(std::move(folder), items);
}

}  // namespace tapegrad::train
