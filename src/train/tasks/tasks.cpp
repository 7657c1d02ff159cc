#include <algorithm>
#include <mutex>
#include <set>

#include "core/check.h"
#include "io/file.h"
#include "tapegrad/nn/lora.h"
#include "train/loop/plan.h"

namespace tapegrad::train {
namespace {

std::mutex table_mutex;

std::map<std::string, TaskType>& task_table() {
  static std::map<std::string, TaskType> table;
  return table;
}

void check_task_options(const TaskType& task, const TrainOptions& options) {
  std::map<std::string, Json> given = options.extra;
  for (const TaskType& any : task_types()) given.merge(given_options(any.options, options));
  const std::map<std::string, Json> own = given_options(task.options, options);
  for (const auto& [name, value] : given) {
    require(value.is_null() || own.contains(name), "train {}: {} does not apply to this task",
            task.name, spelled(name));
  }
  check_options(task.options, options);
}

}  // namespace

Loss Task::loss(const Batch& /*batch*/, Random& /*random*/) {
  fail("train: a task must have a loss() or phases()");
}

std::vector<Phase> Task::phases() {
  return {{.components = {&model()}, .loss = std::bind_front(&Task::loss, this)}};
}

void Task::start_from(const SavedModel& saved) {
  const StateDict ours = model().state_dict();
  const bool is_adapted =
      std::ranges::any_of(ours, [](const auto& entry) { return entry.first.ends_with("lora_A"); });
  StateDict weights = is_adapted ? saved.weights : nn::merged_lora(saved.weights);
  std::set<std::string> theirs;
  for (const auto& entry : weights) theirs.insert(nn::split_name(entry.first).first);
  std::set<std::string> dropped = theirs;
  for (const auto& [name, own] : ours) {
    const std::string component = nn::split_name(name).first;
    dropped.erase(component);
    if (!theirs.contains(component) || name.find("lora_") != std::string::npos) {
      weights.emplace(name, own);
    }
  }
  require(!dropped.contains("model"), "it has no component \"model\" to take them");
  for (const std::string& component : dropped) {
    warn(text("{} has a \"{}\", which this run drops", saved.source, io::escaped(component)));
    std::erase_if(weights,
                  [&](const auto& entry) { return entry.first.starts_with(component + "/"); });
  }
  model().load_state_dict(weights);
}

bool register_task(TaskType type) {
  const std::scoped_lock lock(table_mutex);
  const std::string name = type.name;
  require(type.make && type.options && task_table().emplace(name, std::move(type)).second,
          "register_task: \"{}\" must be a new name, with a function that makes it", name);
  return true;
}

std::vector<TaskType> task_types() {
  const std::scoped_lock lock(table_mutex);
  std::vector<TaskType> types;
  for (const auto& [name, type] : task_table()) types.push_back(type);
  return types;
}

std::unique_ptr<Task> make_task(const TaskSetup& setup) {
  std::string names;
  for (const TaskType& type : task_types()) {
    names += (names.empty() ? "" : ", ") + type.name;
    if (type.name != setup.options.task) continue;
    if (!setup.held_out) check_task_options(type, setup.options);
    return type.make(setup);
  }
  fail("train: the task must be one of {}, but is \"{}\"", names, io::escaped(setup.options.task));
}

}  // namespace tapegrad::train
