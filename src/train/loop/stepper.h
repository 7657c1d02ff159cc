#pragma once

#include <optional>
#include <string>
#include <vector>

#include "tapegrad/autograd/graph.h"
#include "tapegrad/optim/optimizer.h"
#include "tapegrad/train/processes.h"
#include "tapegrad/train/task.h"
#include "train/run/checkpoint.h"

namespace tapegrad::train {

/// Samples [first, first + count) of a batch.
Batch part_of(const Batch& batch, int64_t first, int64_t count);

/// Takes training steps, and owns the optimiser with its average of the weights.
class Stepper {
 public:
  /// The task is on its device already.
  Stepper(Task& task, const Plan& plan, Dtype precision, const Processes& processes);
  Stepper(const Stepper&) = delete;
  Stepper& operator=(const Stepper&) = delete;

  /// What step() takes of each batch. A process that has no share repeats the first sample, which
  /// then counts for nothing.
  BatchPart part() const {
    return samples_ > 0 ? processes_.part(plan_.batch_size) : BatchPart{0, 1};
  }

  /// Returns the whole batch's "loss", its "grad_norm" and the task's figures, or nothing if the
  /// loss or a gradient was not finite and the state dict was left as it was.
  std::optional<Figures> step(const Batch& batch, double lr);

  StateDict averaged() const { return optimizer_.averaged(task_.model()); }

  /// The model, the average and the optimiser.
  void save_to(Checkpoint& checkpoint) const;
  void load_from(const Checkpoint& checkpoint);

 private:
  /// All of a step's work on the device. In a single process it reads nothing back.
  StateDict update(const Batch& batch);
  /// The same as a graph can run it: from items and labels to one tensor of the figures.
  std::vector<Tensor> update_tensors(const std::vector<Tensor>& inputs);

  Task& task_;
  Plan plan_;
  Processes processes_;
  /// This process's share of a batch.
  int64_t samples_;
  optim::AdamW optimizer_;
  Batch batch_;
  std::vector<std::string> figure_names_;
  Graph graph_;
};

}  // namespace tapegrad::train
