#include "train/loop/fine_tuning.h"

#include <set>

#include "core/check.h"
#include "nn/saved/model_files.h"
#include "tapegrad/nn/lora.h"

namespace tapegrad::train {

void check_start(const std::string& task, const SavedModel& source) {
  for (const TaskType& type : task_types()) {
    if (type.name == task && !type.starts_from_any) source.require_task(task);
  }
}

StateDict start_task(Task& task, const SavedModel& source, bool lora) try {
  const SavedModel whole = without_guide(source);
  StateDict guide;
  if (lora && whole.weights.size() < source.weights.size()) {
    SavedModel early = whole;
    std::erase_if(early.weights,
                  [](const auto& entry) { return nn::split_name(entry.first).first == "model"; });
    for (const auto& [path, weight] : source.weights) {
      if (const auto [owner, name] = nn::split_name(path); owner == "autoguide")
        early.weights[name] = weight;
    }
    task.start_from(early);
    guide = guide_of(task.model().state_dict());
  }
  task.start_from(whole);
  return guide;
} catch (const Error& error) {
  fail("the weights of {} (`init`) do not fit the model: {}", source.source, error.what());
}

void add_adapters(nn::Module& model, int64_t rank) {
  std::set<std::string> trained;
  for (const auto& [name, parameter] : model.named_parameters()) {
    const size_t end = name.find_last_of("./");
    if (parameter.requires_grad())
      trained.insert(name.substr(0, end == std::string::npos ? 0 : end));
  }
  nn::add_lora(model,
               {.rank = rank, .filter = [&](const auto& name) { return trained.contains(name); }});
}

}  // namespace tapegrad::train
