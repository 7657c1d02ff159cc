#pragma once

#include <cstdint>
#include <optional>
#include <string>

#include "tapegrad/train/options.h"
#include "train/run/dashboards.h"

namespace tapegrad::train {

/// The folder of a run, which only one training at a time can hold. Readers need no lock.
class RunFolder {
 public:
  /// Makes the folder if need be, and removes it again if nothing is ever written to it. Of
  /// several processes only one is the writer, and the others only look.
  RunFolder(const std::string& path, bool is_writer);
  RunFolder(const RunFolder&) = delete;
  RunFolder& operator=(const RunFolder&) = delete;
  ~RunFolder();

  /// The path, escaped for messages.
  const std::string& name() const { return name_; }
  std::string checkpoint_path() const;
  std::string best_path() const;
  bool has_checkpoint() const;
  /// Fails unless a training with these options may write here, by the rule of Outputs.
  void claim(const TrainOptions& options) const;
  /// Lets later commands keep what they make out of the data.
  void note_data(const std::string& path) const;

  /// Starts metrics.jsonl, or cuts it back to the lines up to `step`, from where the run goes on
  /// to `steps`. The dashboards follow it. From step 0, nothing is left of an earlier run.
  void open_metrics(int64_t step, int64_t steps);
  void set_steps(int64_t steps) { dashboards_->set_steps(steps); }
  void append_metrics(const std::string& line);
  /// Puts the lines on the disk, so that they last as long as a checkpoint that is saved next.
  void sync_metrics();

  /// Where the names of a step's samples start.
  std::string samples_stem(int64_t step) const;
  /// Passes them on to TensorBoard, once they are written.
  void show_samples(int64_t step) { dashboards_->add_samples(step, samples_stem(step)); }

 private:
  std::string metrics_path() const { return path_ + "/metrics.jsonl"; }
  void remove_earlier_run() const;
  void check_metrics(bool succeeded) const;

  std::string path_;
  std::string name_;
  bool is_new_;
  int lock_ = -1;
  int metrics_ = -1;
  std::optional<Dashboards> dashboards_;
};

}  // namespace tapegrad::train
