#include <algorithm>
#include <filesystem>

#include "core/check.h"
#include "io/file.h"
#include "io/text.h"
#include "io/toml.h"
#include "train/loop/plan.h"

namespace tapegrad::train {
namespace {

namespace fs = std::filesystem;

std::string text_for(const Option& option, const Json& value) {
  if (value.is_bool() && option.value == "yes|no") return value.as<bool>() ? "yes" : "no";
  return value.is_string() ? value.as<std::string>() : value.dump();
}

[[noreturn]] void reject_key(const std::string& key, const std::vector<Option>& options) {
  const auto distance = [&](const Option& option) {
    // "batch" and "learning_rate" are further from what they mean than from much else.
    const bool is_short_for =
        option.name.starts_with(key + "_") || (option.name == "lr" && key.starts_with("learning"));
    return is_short_for ? 0 : io::edit_distance(io::lower_case(key), option.name);
  };
  throw OptionError(text(R"(there is no setting "{}"; did you mean "{}"?)", io::escaped(key),
                         std::ranges::min_element(options, {}, distance)->name));
}

Option task_option(std::string& name) {
  std::vector<std::pair<std::string, std::string>> names;
  for (const TaskType& task : task_types()) names.emplace_back(task.name, task.name);
  return required(choice_option("task", name, names, ""));
}

void set_options(TrainOptions& options, const Json& values, const fs::path& folder) {
  const std::vector<Option> all = joined({{task_option(options.task)}, all_options(options)});
  for (const auto& [key, value] : values.members()) {
    std::string name = key;
    std::ranges::replace(name, '-', '_');
    const auto option = std::ranges::find(all, name, &Option::name);
    if (option == all.end()) reject_key(name, all);
    if (name != key && values.has(name)) throw OptionError(text("\"{}\" is set twice", name));
    option->set(from_folder(folder, *option, text_for(*option, value)));
  }
}

}  // namespace

std::vector<Option> all_options(TrainOptions& options) {
  std::vector<std::vector<Option>> lists = {run_options(options)};
  for (const TaskType& task : task_types()) {
    lists.insert(task.name == options.task ? lists.begin() + 1 : lists.end(),
                 task.options(options));
  }
  return joined(lists);
}

std::string from_folder(const std::filesystem::path& folder, const Option& option,
                        const std::string& value) {
  const bool names_file = option.name == "labels" && io::extension(value) == ".npy";
  return !value.empty() && (option.is_path() || names_file) ? (folder / value).native() : value;
}

TrainOptions read_options(const std::string& file,
                          const std::map<std::string, std::string>& given) {
  Json filed = Json::object();
  // A length that is given replaces the file's, in whichever unit that is.
  const bool has_length = given.contains("steps") || given.contains("minutes");
  for (const auto& [key, value] : (file.empty() ? filed : io::read_toml(file)).members()) {
    const bool is_length =
        key == "steps" || key == "minutes" || (key == "core_minutes" && given.contains("minutes"));
    if (!given.contains(key) && !(is_length && has_length)) filed.set(key, value);
  }
  Json flags = Json::object();
  for (const auto& [name, value] : given) flags.set(name, value);

  TrainOptions options = {.read_from = file};
  if (!filed.has("task") && !flags.has("task")) {
    throw OptionError("a task is required, one of " + task_option(options.task).value);
  }
  if (flags.has("task")) task_option(options.task).set(given.at("task"));
  try {
    if (filed.has("task")) task_option(options.task).set(text_for({}, filed["task"]));
    set_options(options, filed, fs::path(file).parent_path());
  } catch (const OptionError& error) {
    throw OptionError(text("{}: {}", io::escaped(file), error.what()));
  }
  set_options(options, flags, {});
  for (const Option& option : run_options(options)) {
    if (option.required && option.get() == "")
      throw OptionError(text("{} is required", spelled(option.name)));
  }
  return options;
}

}  // namespace tapegrad::train
