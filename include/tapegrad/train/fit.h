#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <optional>
#include <string>

#include "tapegrad/train/task.h"

namespace tapegrad::train {

/// How far a run has got.
struct Status {
  int64_t step = 0;
  /// With `minutes`, an estimate until the first steps have been timed.
  int64_t steps = 0;
  /// The mean over the steps of the latest line of metrics.jsonl.
  std::optional<double> loss = {};
  std::optional<double> validation_loss = {};
  /// Spent on the run so far, also before it was resumed.
  double seconds = 0;

  bool finished() const { return step >= steps; }
};

/// What a checkpoint says of its run.
struct RunInfo {
  Status status = {};
  int64_t batch_size = 0;
  double lr = 0;
  uint64_t seed = 0;
  /// The data set's fingerprint. Where they are known, a line about it, and where it was.
  std::string data = {};
  std::string about_data = {};
  std::string data_path = {};
  /// The option's value. A task's own optimiser takes the place of "adamw".
  std::string optimizer = {};
  /// The rank of its adapters, if it trains only those.
  std::optional<int64_t> lora = {};
  /// Task::remark of the latest validation, and the step of the best, or 0.
  std::string remark = {};
  int64_t best_step = 0;
};

/// Of a run or its checkpoint. Any other model has none.
std::optional<RunInfo> run_info(const std::string& model);

struct Callbacks {
  /// Hears lines for the user: the data and its conversions, the model, the device.
  std::function<void(const std::string& line)> on_message = {};
  /// Called after each step. If it returns false, the run is saved and `fit` returns, in all
  /// processes. After a skipped step, that waits for the next one that succeeds.
  std::function<bool(const Status& status)> on_step = {};
};

/// The wanted device, which must work, or without one a GPU if it works and else the CPU.
Device choose_device(std::optional<Device> wanted = {});

/// Trains into the folder options.out, as `tapegrad train` does. Give `factory` for your own task.
/// Under mpirun or srun, the processes share each batch, and only the first writes and gives
/// messages.
Status fit(const TrainOptions& options, const Callbacks& callbacks = {},
           const TaskFactory& factory = make_task);

/// The lines with which `fit` would introduce a new model. Nothing is trained or written.
std::vector<std::string> preview(const TrainOptions& options,
                                 const TaskFactory& factory = make_task);

/// As in "40 seconds", "2.5 minutes" or "3.1 hours".
std::string duration_text(double seconds);

struct EvaluateOptions {
  /// Of data that is split, the held-out part is taken: `val/`, `test/`, `t10k-*` and the like.
  std::string data = {};
  /// The inputs, for a model of pairs.
  std::string input = {};
  /// Where the labels are, if a conditional model's data does not give them otherwise.
  std::string label_pattern = {};
  ArrayOptions array = {};
  std::optional<Device> device = {};
  /// As in TrainOptions.
  std::optional<int64_t> delay = {};
};

/// The mean "loss" and the task's other figures over all of the data, with fixed noise.
std::map<std::string, double> evaluate(const SavedModel& model, const EvaluateOptions& options,
                                       const TaskFactory& factory = make_task);

}  // namespace tapegrad::train
