#include "train/loop/phases.h"

#include <algorithm>
#include <set>

#include "core/check.h"
#include "tapegrad/autograd/ops/arithmetic.h"

namespace tapegrad::train {

std::vector<Phase> phases_of(Task& task) {
  std::vector<Phase> phases = task.phases();
  require(!phases.empty(), "train: the task has no phases");
  std::set<const nn::Module*> saved;
  task.model().apply([&](const nn::Module& module) { saved.insert(&module); });
  const auto is_saved = [&](const nn::Module* module) { return saved.contains(module); };
  for (const Phase& phase : phases) {
    require(
        phase.loss && !phase.components.empty() && std::ranges::all_of(phase.components, is_saved),
        "train: the phase \"{}\" needs a loss, and components that are part of model()",
        phase.name);
    require((phases.size() == 1 || !phase.name.empty()) &&
                std::ranges::count(phases, phase.name, &Phase::name) == 1 &&
                phase.name.find_first_of("./") == std::string::npos,
            "train: each phase needs a name of its own without '.' or '/', but one is \"{}\"",
            phase.name);
  }
  return phases;
}

Tensor phase_loss(const Phase& phase, const Batch& batch, Random& random, double weight,
                  StateDict& sums) {
  Loss loss = phase.loss(batch, random);
  require(loss.total.defined(), "train: the task returned no loss");
  const auto add = [&](const std::string& name, const Tensor& value) {
    const Tensor weighted = value.detach().to(float32) * weight;
    sums[name] = sums[name].defined() ? sums[name] + weighted : weighted;
  };
  loss.figures["loss"] = loss.total;
  for (const auto& [name, value] : loss.figures) add(figure_name(phase, name), value);
  if (!phase.name.empty()) add("loss", loss.total);
  return loss.total;
}

StateDict measure_phases(Task& task, const Batch& batch, Random& random) {
  StateDict figures;
  for (const Phase& phase : phases_of(task)) phase_loss(phase, batch, random, 1, figures);
  return figures;
}

}  // namespace tapegrad::train
