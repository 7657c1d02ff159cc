#pragma once

#include <string>

#include "tapegrad/data/audio_dataset.h"
#include "tapegrad/nn/audio/spectrogram.h"
#include "train/tasks/task_parts.h"

// What the audio, vocoder and codec tasks share.

namespace tapegrad::train {

std::vector<Option> clip_options(TrainOptions& options);

/// The option `seconds` at this rate, or 0 if it is not given.
int64_t samples_of(const TrainOptions& options, int64_t rate);

/// The excerpts, and then the same at eight other pitches up to so many semitones away, unless 0.
std::vector<Excerpt> transposed(std::vector<Excerpt> excerpts, double semitones);

// Lines for the user.

std::string described(const nn::LogMelOptions& mel);
std::string described_transposing(double semitones);

/// Writes clips, each (channels, samples), as STEM-0.wav and so on, and spectrograms as STEM.png.
void write_clips(const std::string& stem, const std::vector<Tensor>& clips, int rate,
                 const Tensor& spectrograms);

inline Split split_of(const TaskSetup& setup) {
  return setup.held_out ? Split::held_out : Split::training;
}

}  // namespace tapegrad::train
