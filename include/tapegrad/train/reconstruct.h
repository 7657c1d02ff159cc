#pragma once

#include <string>

#include "tapegrad/nn/audio/audio_codec.h"
#include "tapegrad/nn/audio/vocoder.h"
#include "tapegrad/train/outputs.h"

namespace tapegrad::train {

struct ReconstructOptions {
  /// A clip, or a folder of clips.
  std::string in = {};
  /// A clip, or a folder, in which each clip keeps its name and its sub-folder.
  std::string out = {};
  /// The steps and the seed are a vocoder's. The progress counts a folder's clips, or else blocks.
  VocodeOptions vocode = {};
  Device device = cpu;
  /// What may be replaced: by default nothing. The clips that are read are always safe.
  Outputs outputs = Outputs();
  /// For a codec.
  EncodeOptions encode = {};
};

/// Passes clips through a vocoder or a codec, as `tapegrad reconstruct` does. Their rates, lengths,
/// levels and depths are kept. In a folder, an unreadable clip is skipped with a warning.
void reconstruct(const SavedModel& model, const ReconstructOptions& options);

}  // namespace tapegrad::train
