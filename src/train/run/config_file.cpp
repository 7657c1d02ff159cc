#include "train/run/config_file.h"

#include <fmt/ranges.h>

#include <regex>
#include <sstream>

#include "core/check.h"
#include "io/file.h"
#include "io/folder.h"
#include "io/toml.h"
#include "nn/saved/model_files.h"
#include "train/loop/plan.h"

namespace tapegrad::train {
namespace {

constexpr const char* heading =
    "# The options that repeat this run. Those in comments are what training chose.\n";

/// What training settles where the options are silent.
std::vector<std::pair<std::string, Json>> choices_of(const Plan& plan) {
  return {{"steps", plan.steps}, {"batch_size", plan.batch_size},
          {"lr", plan.lr},       {"optimizer", plan.optimizer},
          {"seed", plan.seed},   {"accumulate", plan.accumulate}};
}

}  // namespace

ConfigFile::ConfigFile(const TrainOptions& options, const Plan& plan)
    : path_(options.out + "/" + config_name),
      is_input_(io::is_same_file(path_, options.read_from)),
      lines_{heading} {
  if (io::exists(path_)) written_ = io::read_file(path_);
  is_users_ = !written_.empty() && !written_.starts_with(heading) && !options.overwrite;
  std::map<std::string, Json> given = given_options(all_options, options);
  given.erase("resume");
  given.erase("overwrite");
  set("task", options.task);
  TrainOptions unused = {.task = options.task};
  for (const Option& option : all_options(unused)) {
    Json& value = given[option.name];
    if (value.is_string())
      value = from_folder(std::filesystem::current_path(), option, value.as<std::string>());
    // So that the file of a run's copy means that copy.
    if (option.name == "out") value = ".";
    set(option.name, value);
    if (option.value == "PATH" && !value.is_null()) data_paths_[option.name] = value;
  }
  // Giving one of these would change how the others are chosen.
  for (const auto& [key, value] : choices_of(plan)) {
    if (given[key].is_null() && !(key == "steps" && plan.minutes))
      lines_.push_back("# " + io::toml_line(key, value));
  }
}

void ConfigFile::resume(const Plan& saved, const Plan& plan, int64_t step) {
  if (written_.empty()) {
    lines_.push_back(text("# Written at step {}, so it may lack what the run began with.\n", step));
  } else {
    lines_.clear();
    std::istringstream file(written_);
    for (std::string line; std::getline(file, line);) lines_.push_back(line + "\n");
    for (const auto& [key, path] : data_paths_) set(key, path);
  }
  const auto before = choices_of(saved);
  for (size_t i = 0; const auto& [key, value] : choices_of(plan)) {
    const Json& old = before[i++].second;
    if (value == old) continue;
    set(key, value);
    lines_.push_back(text("# Up to step {}, the run had {}", step, io::toml_line(key, old)));
  }
}

void ConfigFile::settle_steps(int64_t steps) {
  set("minutes", {});
  set("steps", steps);
}

void ConfigFile::write() {
  const std::string all = fmt::to_string(fmt::join(lines_, ""));
  if (std::exchange(written_, all) == all) return;
  if (!is_input_ && !is_users_) return io::write_file(path_, all);
  warn(text("{} is {}, and so is left as it is, without this command's options", io::escaped(path_),
            is_input_ ? "an input" : "your own"));
}

void ConfigFile::set(const std::string& key, const Json& value) {
  const std::regex of_key(R"(^(# )?\s*)" + key + R"(\s*=)");
  const auto has_key = [&](const std::string& old) { return std::regex_search(old, of_key); };
  // The last, since a user may have added one below its comment.
  auto line = std::ranges::find_if(lines_.rbegin(), lines_.rend(), has_key).base();
  line = line == lines_.begin() ? lines_.emplace(lines_.end()) : line - 1;
  *line = value.is_null() ? "" : io::toml_line(key, value);
}

}  // namespace tapegrad::train
