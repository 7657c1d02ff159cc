#pragma once

#include <string>

#include "tapegrad/nn/diffusion/pipeline.h"
#include "tapegrad/train/outputs.h"

namespace tapegrad::train {

struct ApplyOptions {
  /// A picture, or a folder of pictures.
  std::string in = {};
  /// A PNG, or a folder, in which each picture keeps its name and its sub-folder.
  std::string out = {};
  /// Each picture starts from the same noise. The progress counts a folder's pictures, or else
  /// steps.
  SampleOptions sample = {};
  Device device = cpu;
  /// What may be replaced: by default nothing. The pictures that are read are always safe.
  Outputs outputs = Outputs();
};

/// Runs a model of pairs on files, as `tapegrad apply` does. In a folder, an unreadable picture is
/// skipped with a warning.
void apply(const SavedModel& model, const ApplyOptions& options);

}  // namespace tapegrad::train
