#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string>

#include "tapegrad/nn/model.h"

namespace tapegrad::train {

using Figures = std::map<std::string, double>;

/// What a run was told to do.
struct Plan {
  int64_t steps = 0;
  /// The budget that the steps were fitted to.
  std::optional<double> minutes = {};
  int64_t batch_size = 0;
  double lr = 0;
  std::string optimizer = "adamw";
  /// The rank of the adapters, if only they are trained.
  std::optional<int64_t> lora = {};
  uint64_t seed = 0;
  int64_t accumulate = 1;
  bool conditional = false;
  bool flip = false;
  std::string label_pattern = {};
  /// The data set's fingerprint, and a line about it for the user.
  std::string data = {};
  std::string about_data = {};
};

/// How far it has got. Batches and noise follow from the seed and the step, so they need no state.
struct Position {
  int64_t step = 0;
  double seconds = 0;
  int64_t skipped_in_a_row = 0;
  /// Over the steps since the last line of metrics.jsonl, and how many of those were not skipped.
  Figures sums = {};
  int64_t summed_steps = 0;
  /// As last logged.
  std::optional<double> loss = {};
  std::optional<double> validation_loss = {};
  /// The lowest validation loss and its step, with the fingerprint of `validate`, if that was
  /// given.
  std::optional<double> best_loss = {};
  int64_t best_step = 0;
  std::string best_data = {};
  /// The task's, on the latest validation.
  std::string remark = {};
};

/// All that resuming needs. docs/checkpoints.md has the format.
struct Checkpoint {
  ModelSettings settings = {};
  Plan plan = {};
  Position position = {};
  StateDict model = {};
  StateDict ema = {};
  /// With several phases, a key starts with "PHASE.".
  StateDict optimizer = {};
  /// Those that the model's state dict leaves out.
  StateDict buffers = {};

  static Checkpoint load(const std::string& path);
  /// Replaces the file atomically.
  void save(const std::string& path) const;
};

}  // namespace tapegrad::train
