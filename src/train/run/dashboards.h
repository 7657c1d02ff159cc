#pragma once

#include <chrono>
#include <cstdint>
#include <functional>
#include <optional>
#include <string>

#include "io/tensorboard.h"
#include "tapegrad/io/json.h"
#include "train/run/plots.h"

namespace tapegrad::train {

/// What shows a run as it goes: loss.svg and a TensorBoard event file. They hold nothing that the
/// run's other files do not, so a failure to write them is a warning and training goes on.
class Dashboards {
 public:
  /// Goes on from `step` of `steps`. `metrics` is the text of metrics.jsonl up to there.
  Dashboards(std::string folder, const std::string& metrics, int64_t step, int64_t steps);

  void set_steps(int64_t steps) { steps_ = steps; }
  /// Takes a new line of metrics.jsonl.
  void add_metrics(const std::string& line);
  /// Takes the pictures and clips of one step, whose paths start with `stem`.
  void add_samples(int64_t step, const std::string& stem);
  /// Brings the plot up to date, and puts the events on the disk.
  void sync();

 private:
  using Clock = std::chrono::steady_clock;

  void attempt(const std::function<void()>& write);
  void open_events(int64_t step);
  void plot(const io::Json& line);
  void draw();

  std::string folder_;
  int64_t steps_;
  std::optional<io::EventFile> events_;
  Curve loss_;
  Curve validation_loss_;
  Clock::time_point next_drawing_;
  bool has_failed_ = false;
};

}  // namespace tapegrad::train
