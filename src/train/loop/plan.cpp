#include "train/loop/plan.h"

#include <cctype>
#include <utility>

#include "core/check.h"
#include "io/file.h"
#include "nn/module/borrowed_random.h"
#include "tapegrad/core/threads.h"
#include "tapegrad/train/fit.h"
#include "train/loop/pace.h"

namespace tapegrad::train {
namespace {

std::string shown(const Json& value) {
  constexpr size_t limit = 200;
  const std::string all = value.is_null() ? "none" : value.dump();
  return io::escaped(all.size() > limit ? all.substr(0, limit) + "..." : all);
}

void list_differences(const std::string& name, const Json& was, const Json& is, std::string& list) {
  if (was.is_object() && is.is_object()) {
    std::map<std::string, std::pair<Json, Json>> members;
    for (const auto& [key, value] : was.members()) members[key].first = value;
    for (const auto& [key, value] : is.members()) members[key].second = value;
    for (const auto& [key, values] : members) {
      if (key == "_diffusers_version") continue;
      list_differences(name.empty() ? key : name + " " + key, values.first, values.second, list);
    }
  } else if (was != is) {
    list += text("\n  {} was {}, and is now {}", io::escaped(name), shown(was), shown(is));
  }
}

/// What cannot change within a run.
Json identity(const Plan& plan, const ModelSettings& settings) {
  Json all = Json::object({{text("the batch size (`batch_size`)"), plan.batch_size},
                           {text("the seed (`seed`)"), plan.seed},
                           {spelled("optimizer"), plan.optimizer},
                           {spelled("lora"), plan.lora},
                           {spelled("flip"), plan.flip},
                           {text("the data set (`data`)"), plan.data}});
  for (const auto& [name, value] : settings) {
    // The data's fingerprint holds the labels themselves.
    if (name != "task" && name != "labels") all.set("the " + name, Json::parse(value, name));
  }
  return all;
}

/// The first line that counts the data, and the cells of sheets. A path is left out, since people
/// pass checkpoints on.
std::string amount_of_data(const Task& task) {
  constexpr std::string_view start = "data: ";
  constexpr std::string_view cut = "cutting them into ";
  std::string amount;
  for (const std::string& whole : described(task)) {
    if (!whole.starts_with(start)) continue;
    const std::string line = whole.substr(start.size());
    if (amount.empty() && std::isdigit(static_cast<unsigned char>(line[0])) != 0) {
      amount = line.substr(0, line.find(" in ", line.find(" image")));
    } else if (line.starts_with(cut)) {
      amount += ", cut into " + line.substr(0, line.find(" of ")).substr(cut.size());
    }
  }
  return amount;
}

}  // namespace

std::map<std::string, Json> given_options(const OptionList& list, TrainOptions options) {
  TrainOptions defaults;
  std::map<std::string, Json> given;
  for (const Option& option : list(options)) given[option.name] = option.get();
  for (const Option& option : list(defaults)) {
    if (given[option.name] == option.get()) given.erase(option.name);
  }
  return given;
}

std::optional<double> core_minutes_of(const TrainOptions& options) {
  if (options.core_minutes || !options.minutes) return options.core_minutes;
  constexpr int cores_of_a_gpu = 200;
  const int each = options.device == cuda ? cores_of_a_gpu : num_threads();
  return *options.minutes * each * Processes().size();
}

void check_options(const OptionList& list, TrainOptions options) {
  std::map<std::string, Json> given = given_options(list, options);
  for (const Option& option : list(options)) {
    const auto value = given.extract(option.name);
    require(value || !option.required, "train: {} is required", spelled(option.name));
    if (!value) continue;
    option.set(value.mapped().is_string() ? value.mapped().as<std::string>()
                                          : value.mapped().dump());
  }
}

TrainOptions continued(TrainOptions options, const Plan& plan, const Position& position) {
  if (!options.steps && !options.minutes) options.minutes = plan.minutes;
  if (!options.steps && options.minutes == plan.minutes) options.steps = plan.steps;
  if (!options.steps) {
    const double each = position.seconds / static_cast<double>(position.step);
    options.steps = std::max(steps_within(60 * options.minutes.value_or(0), each), position.step);
  }
  if (!options.batch_size) options.batch_size = plan.batch_size;
  if (!options.lr) options.lr = plan.lr;
  if (options.optimizer.empty()) options.optimizer = plan.optimizer;
  if (!options.lora) options.lora = plan.lora;
  if (!options.seed) options.seed = plan.seed;
  if (!options.accumulate) options.accumulate = plan.accumulate;
  if (options.label_pattern.empty()) options.label_pattern = plan.label_pattern;
  options.conditional |= plan.conditional;
  options.flip |= plan.flip;
  options.init.clear();
  check_options(run_options, options);
  return options;
}

TaskSetup setup_from(TrainOptions options, const ModelSettings& base, bool held_out) {
  if (base.contains("task_options") && base.at("task") == options.task) {
    for (const auto& [name, value] : Json::parse(base.at("task_options"), "the model").members()) {
      if (options.extra[name].is_null()) options.extra[name] = value;
    }
  }
  return {options, base, held_out};
}

ModelSettings settings_of(const Task& task, const TrainOptions& options) {
  Json extra = Json::object();
  for (const auto& [name, value] : options.extra) {
    if (!value.is_null()) extra.set(name, value);
  }
  ModelSettings settings = task.settings();
  if (extra != Json::object()) settings["task_options"] = extra.dump();
  return settings;
}

std::vector<std::string> described(const Task& task) {
  std::vector<std::string> lines = task.data()->describe();
  for (std::string& line : lines) line.insert(0, "data: ");
  std::ranges::copy(task.describe(), std::back_inserter(lines));
  return lines;
}

std::string described(const Plan& plan, bool by_minutes) {
  return text(
      "training: {}, batch size {}, learning rate {:g}{}",
      by_minutes ? duration_text(60 * plan.minutes.value_or(0)) : text("{} steps", plan.steps),
      plan.batch_size, plan.lr, plan.optimizer == "muon" ? ", Muon" : "");
}

std::vector<std::string> preview(const TrainOptions& options, const TaskFactory& factory) {
  const BorrowedRandom random;
  const std::unique_ptr<Task> task = factory(setup_from(options, {}));
  std::vector<std::string> lines = described(*task);
  lines.push_back(text("model: {} parameters", task->model().parameter_count()));
  lines.push_back(described(make_plan(options, *task), options.minutes.has_value()));
  return lines;
}

Plan make_plan(const TrainOptions& options, const Task& task) {
  const Recipe recipe = task.recipe();
  Plan plan = {.steps = options.steps.value_or(recipe.steps),
               .minutes = options.minutes,
               .batch_size = options.batch_size.value_or(recipe.batch_size),
               .lr = options.lr.value_or(recipe.lr),
               .lora = options.lora,
               .seed = options.seed.value_or(0),
               .accumulate = options.accumulate.value_or(1),
               .conditional = options.conditional,
               .flip = options.flip,
               .label_pattern = options.label_pattern,
               .data = task.data()->fingerprint(),
               .about_data = amount_of_data(task)};
  if (recipe.prefers_muon) plan.optimizer = "muon";
  if (!options.optimizer.empty()) plan.optimizer = options.optimizer;
  require(plan.accumulate <= plan.batch_size,
          "train: a batch of {} cannot be taken in {} parts (`accumulate`)", plan.batch_size,
          plan.accumulate);
  return plan;
}

void check_same_run(const std::string& run, const Checkpoint& saved, const Plan& plan,
                    const ModelSettings& settings) {
  // A fingerprint may have gained parts since the run was saved.
  Plan was = saved.plan;
  if (plan.data.starts_with(was.data + ", contents ")) was.data = plan.data;
  std::string list;
  list_differences("", identity(was, saved.settings), identity(plan, settings), list);
  require(list.empty(),
          "cannot resume {}, because{}\nTo go on from its weights anyway, start a new run with "
          "`init` {}",
          run, list, run);
}

void check_same_everywhere(const Processes& processes, const std::string& run, int64_t step,
                           Device device, const Plan& plan, const ModelSettings& settings) {
  Json own = identity(plan, settings);
  own.set(text("the run (`out`)"), run).set("the step of the checkpoint", step);
  own.set("the device", to_string(device))
      .set(spelled("steps"), plan.steps)
      .set(spelled("minutes"), plan.minutes)
      .set(spelled("lr"), plan.lr);
  const std::vector<std::string> all = processes.gather(own.dump());
  const Json first = Json::parse(all.front(), "the plan");
  for (size_t rank = 1; rank < all.size(); ++rank) {
    for (const auto& [name, value] : Json::parse(all[rank], "the plan").members()) {
      const Json expected = first.get<Json>(name, {});
      require(value == expected,
              "the processes must train one run and see the same files, but {} is {} in the first "
              "and {} in process {}",
              io::escaped(name), shown(expected), shown(value), rank);
    }
  }
}

}  // namespace tapegrad::train
