#pragma once

#include <optional>
#include <string>
#include <vector>

#include "tapegrad/autograd/graph.h"
#include "tapegrad/train/processes.h"
#include "train/loop/phases.h"
#include "train/run/checkpoint.h"

namespace tapegrad::train {

/// Takes training steps, and owns the optimisers with their average of the weights.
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

  /// A step whose figures may still be on their way.
  struct Stepped {
    Batch batch;
    std::vector<std::string> names;
    Tensor values;
  };

  /// Steps at a share of the highest rate, without waiting for a GPU.
  Stepped step(const Batch& batch, double rate_share);
  /// The whole batch's "loss", "grad_norm" and other figures, or nothing if a loss or a gradient
  /// was not finite, and so that phase changed nothing.
  std::optional<Figures> figures(const Stepped& stepped) const;

  StateDict averaged() const;
  /// Keeps what guide_of() has made.
  void keep_guide(const StateDict& guide) { guide_ = guide; }
  bool has_guide() const { return !guide_.empty(); }
  /// The averaged weights, and the guide.
  StateDict result() const;

  /// The model, the average and the optimiser.
  void save_to(Checkpoint& checkpoint) const;
  void load_from(const Checkpoint& checkpoint);

 private:
  struct Learner {
    Phase phase;
    std::unique_ptr<optim::Optimizer> optimizer;
    /// Each group's highest.
    std::vector<double> rates = {};
  };

  void learn(size_t phase, const Batch& batch, StateDict& figures);
  void restore_if_skipped(const StateDict& before, const StateDict& figures) const;
  /// All of a step's work on the device, as a graph can run it: from the batch's tensors to one
  /// tensor of the figures. In a single process it reads nothing back.
  std::vector<Tensor> update(const std::vector<Tensor>& inputs);

  Task& task_;
  Plan plan_;
  Processes processes_;
  /// This process's share of a batch.
  int64_t samples_;
  std::vector<Learner> learners_;
  StateDict guide_;
  Batch batch_;
  std::vector<std::string> figure_names_;
  bool is_graph_;
  Graph graph_;
};

}  // namespace tapegrad::train
