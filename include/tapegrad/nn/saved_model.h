#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <vector>

#include "tapegrad/autograd/tensor.h"

namespace tapegrad {

/// The newest layout of checkpoints and exports that this release reads, and the one it writes.
inline constexpr int64_t format_version = 2;

/// All that describes a model apart from its weights. "task" is a plain name and the rest is JSON:
/// each component's config under its name, "scheduler" (as in diffusers) and "pipeline" for a
/// diffusion model, and whatever a task adds.
using ModelSettings = std::map<std::string, std::string>;

/// A trained model of any task, as files hold it.
struct SavedModel {
  ModelSettings settings = {};
  /// On the CPU, by their names in the model's state_dict.
  std::map<std::string, Tensor> weights = {};
  /// What errors call it.
  std::string source = "the model";

  /// Reads a run, its checkpoint, any kind of export, or a diffusers pipeline folder. A run
  /// gives its averaged weights. Weights of any floating type become float32.
  static SavedModel load(const std::string& path);

  /// Fails if there is no such setting.
  const std::string& setting(const std::string& name) const;
  const std::string& task() const { return setting("task"); }
  /// Fails unless it is a model of this task.
  const SavedModel& require_task(const std::string& expected) const;

  /// One file of weights, with the settings as its metadata.
  void save_safetensors(const std::string& path) const;
  /// A pipeline folder, with a warning if diffusers cannot sample it as it is.
  void save_diffusers(const std::string& folder) const;
  /// An effect, as Neural Amp Modeler reads it.
  void save_nam(const std::string& path) const;
};

/// Whether a file or a folder is meant as a model. Only loading it shows damage.
bool is_model(const std::string& path);
/// The files that save_diffusers may write.
std::vector<std::string> diffusers_files(const std::string& folder);

}  // namespace tapegrad
