#pragma once

#include <string>

#include "train/run/checkpoint.h"

namespace tapegrad::train {

/// Follows the validation loss, and says in words what it means.
class OverfittingWatch {
 public:
  /// `best_file` is where the caller keeps the best weights.
  explicit OverfittingWatch(std::string best_file) : best_file_(std::move(best_file)) {}

  /// After a validation. Returns whether it is the best so far, which `position` then records.
  /// Warns once when the loss has clearly turned.
  bool note(Position& position);

  /// Whether more training would help, at the end of the run.
  std::string verdict(const Position& position) const;

 private:
  std::string risen(const Position& position) const;

  std::string best_file_;
  bool has_warned_ = false;
};

}  // namespace tapegrad::train
