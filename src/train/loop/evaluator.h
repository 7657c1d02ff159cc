#pragma once

#include <memory>

#include "tapegrad/train/task.h"
#include "train/run/checkpoint.h"

namespace tapegrad::train {

/// Measures weights on data that they were not trained on, with a model of its own.
class Evaluator {
 public:
  /// Of the options, only those that say where the data is and how to read it count.
  Evaluator(const TrainOptions& options, const ModelSettings& settings, Device device,
            const TaskFactory& factory);

  const Dataset& data() const { return *task_->data(); }
  /// Fails if that data holds what is trained on, under whatever name.
  void check_held_out(const Dataset& training, const TrainOptions& options) const;

  /// The means of "loss" and the task's figures. Each item gets the same noise every time.
  Figures operator()(const StateDict& weights);

 private:
  std::unique_ptr<Task> task_;
  Device device_;
};

/// The same for Task::held_out(), with the model that is in training, which is left as it was.
Figures measure_held_out(Task& task, const StateDict& weights, Device device);

}  // namespace tapegrad::train
