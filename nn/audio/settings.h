#pragma once

#include <string>

#include "tapegrad/nn/audio/spectrogram.h"
#include "tapegrad/nn/saved_model.h"

namespace tapegrad {

/// The setting "audio": what turns the pictures of an audio model into clips.
struct AudioSettings {
  nn::LogMelOptions mel = {};
  int64_t frames = 0;
  /// Of a clip. The frames may cover a little more.
  int64_t samples = 0;

  static AudioSettings read(const SavedModel& saved);
  std::string to_json() const;
};

}  // namespace tapegrad
