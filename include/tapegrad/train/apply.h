#pragma once

#include <string>

#include "tapegrad/nn/diffusion/pipeline.h"
#include "tapegrad/train/outputs.h"

namespace tapegrad::train {

struct ApplyOptions {
  /// A picture or, for an effect, a clip. Or a folder of them.
  std::string in = {};
  /// A PNG or a clip, or a folder in which each file keeps its name and its sub-folder.
  std::string out = {};
  /// Each picture starts from the same noise. The progress counts a folder's files, or else steps
  /// or a clip's seconds.
  SampleOptions sample = {};
  Device device = cpu;
  /// What may be replaced: by default nothing. The files that are read are always safe.
  Outputs outputs = Outputs();
};

/// Runs a model of pairs or an effect on files, as `tapegrad apply` does. In a folder, an
/// unreadable file is skipped with a warning. An effect runs on the CPU.
void apply(const SavedModel& model, const ApplyOptions& options);

}  // namespace tapegrad::train
