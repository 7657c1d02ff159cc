#pragma once

#include <cstdint>
#include <optional>
#include <vector>

namespace tapegrad::train {

/// How many steps of `each` seconds fit, with time left for validation, samples and checkpoints.
int64_t steps_within(double seconds, double each);

/// Times the first steps of a training. They are real ones, since the rate does not depend on the
/// number of steps until half of them are done.
class Pace {
 public:
  /// A budget is timed for longer, because the run's length depends on it.
  explicit Pace(std::optional<double> budget_seconds);

  void add(double seconds);
  int64_t steps() const { return std::ssize(laps_); }
  bool is_settled() const;
  /// Of a typical step.
  double seconds() const;

 private:
  double window_;
  std::vector<double> laps_;
};

}  // namespace tapegrad::train
