#pragma once

#include "tapegrad/train/options.h"
#include "train/run/checkpoint.h"

namespace tapegrad::train {

/// RUN/config.toml: the options that repeat a run.
class ConfigFile {
 public:
  /// For options as they were given, but with the device and the threads settled.
  ConfigFile(const TrainOptions& options, const Plan& plan);

  /// Keeps the file of the run, which had `saved` as its plan up to `step`, and notes what changes.
  void resume(const Plan& saved, const Plan& plan, int64_t step);
  /// In place of a budget of minutes, whose steps would differ from run to run.
  void settle_steps(int64_t steps);
  /// Leaves the file alone if the options were read from it, or if no run has written it.
  void write();

 private:
  /// Null takes the key out.
  void set(const std::string& key, const Json& value);

  std::string path_;
  bool is_input_;
  bool is_users_ = false;
  /// The data may have moved when a run is resumed.
  std::map<std::string, Json> data_paths_;
  std::vector<std::string> lines_;
  std::string written_;
};

}  // namespace tapegrad::train
