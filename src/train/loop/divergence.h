#pragma once

#include <optional>
#include <string>

#include "tapegrad/train/task.h"
#include "train/run/checkpoint.h"

namespace tapegrad::train {

/// Keeps a diverged model out of the checkpoint. A step's loss is that of the weights before it, so
/// nothing has tried those that are about to be saved.
class DivergenceCheck {
 public:
  /// After each step that was not skipped.
  void note(const Batch& batch, double loss);

  /// What is wrong with the task's model, whose state `checkpoint` holds, if anything. It computes
  /// the loss once more on a part of the last batch, and changes nothing.
  std::optional<std::string> operator()(Task& task, const Checkpoint& checkpoint) const;

 private:
  std::optional<Batch> batch_;
  double first_loss_ = 0;
};

}  // namespace tapegrad::train
