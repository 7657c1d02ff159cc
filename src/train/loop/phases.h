#pragma once

#include "tapegrad/train/task.h"

namespace tapegrad::train {

/// The task's phases. It fails unless each has a loss and components, and several have names.
std::vector<Phase> phases_of(Task& task);

/// What a phase's figure is logged as.
inline std::string figure_name(const Phase& phase, const std::string& figure) {
  return phase.name.empty() ? figure : phase.name + "_" + figure;
}

/// Computes a phase's loss, and adds its figures to `sums`, times `weight`. "loss" sums all phases.
Tensor phase_loss(const Phase& phase, const Batch& batch, Random& random, double weight,
                  StateDict& sums);

/// The figures of all phases on one batch, with no update between them.
StateDict measure_phases(Task& task, const Batch& batch, Random& random);

}  // namespace tapegrad::train
