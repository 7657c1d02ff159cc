#include <fmt/ranges.h>

#include <algorithm>
#include <atomic>
#include <csignal>
#include <cstdlib>
#include <ctime>
#include <memory>

#include "options.h"
#include "progress.h"
#include "tapegrad/train/fit.h"
#include "tapegrad/train/processes.h"

namespace tapegrad::cli {
namespace {

using train::TrainOptions;

/// When a stop was first asked for, or 0.
std::atomic<std::time_t> stop_time = 0;

/// A second Ctrl-C ends the process at once, unless it is the echo that `timeout` or a shell sends.
void ask_to_stop(int signal) {
  const std::time_t now = std::time(nullptr);
  std::time_t first = 0;
  if (!stop_time.compare_exchange_strong(first, now) && signal == SIGINT && now - first > 1) {
    std::signal(signal, SIG_DFL);
    std::raise(signal);
  }
}

std::string losses(const train::Status& status) {
  std::string note = status.loss ? fmt::format("loss {:#.4g}", *status.loss) : "";
  if (status.validation_loss) note += fmt::format("  validation {:#.4g}", *status.validation_loss);
  return note;
}

int train_as_one_of(const train::Processes& processes, const TrainOptions& options) {
  for (const int signal : {SIGINT, SIGTERM, SIGXCPU}) std::signal(signal, ask_to_stop);
  // A closed terminal stops and saves too, unless nohup has said to go on.
  if (std::signal(SIGHUP, ask_to_stop) == SIG_IGN) std::signal(SIGHUP, SIG_IGN);
  // Training outlives whatever reads its progress, such as a `tee` that the same Ctrl-C ends.
  std::signal(SIGPIPE, SIG_IGN);
  train::Status status;
  {
    ProgressBar bar("step");
    status = train::fit(options, {.on_message =
                                      [&](const std::string& line) {
                                        say(line);
                                        bar.restart_clock();
                                      },
                                  .on_step =
                                      [&](const train::Status& now) {
                                        if (processes.is_first())
                                          bar.show(now.step, now.steps, losses(now));
                                        return stop_time == 0;
                                      }});
  }
  if (!processes.is_first()) return status.finished() ? 0 : 1;
  if (!status.finished()) {
    say(fmt::format(
        "Stopped and saved at step {} of {}. To go on, run the same command with --resume.",
        status.step, status.steps));
    return 1;
  }
  fmt::print("{}\n", io::escaped(options.out));
  return 0;
}

int run(const TrainOptions& options) {
  const train::Processes processes;
  try {
    return train_as_one_of(processes, options);
  } catch (const train::JointError&) {
    if (processes.is_first()) throw;
    return 1;  // One message is enough.
  }
}

using Given = std::map<std::string, std::string>;

/// The flags of the run and of all tasks, each once. They only take note, since what one means may
/// depend on the task, and a file's settings come first.
std::vector<Option> noting_options(Given& given) {
  TrainOptions unused;
  std::string config;
  std::vector<Option> all = joined(
      {{text_option("config", "FILE.toml", config,
                    "Settings under the names of these flags, which win. Each run writes its own")},
       train::run_options(unused)});
  std::map<std::string, std::vector<std::string>> owners;
  std::vector<std::string> tasks;
  for (const train::TaskType& task : train::task_types()) {
    tasks.push_back(task.name);
    all = joined({all, task.options(unused)});
    for (const Option& option : task.options(unused)) owners[option.name].push_back(task.name);
  }
  all.insert(all.begin(), {"TASK", fmt::to_string(fmt::join(tasks, "|")), "What to learn"});
  for (Option& option : all) {
    if (owners.contains(option.name))
      option.help += fmt::format(" [{}]", fmt::join(owners[option.name], ", "));
    const std::string name = option.name == "TASK" ? "task" : option.name;
    option = {option.name, option.value, option.help + (option.required ? " (required)" : ""),
              [&given, name](const std::string& text) { given[name] = text; }};
  }
  return all;
}

TrainOptions options_of(Given given) {
  const auto config = given.extract("config");
  require_usage(!config || !config.mapped().empty(), "--config must name a file");
  TrainOptions options = train::read_options(config ? config.mapped() : "", given);
  require_usage(options.label_pattern.empty() || options.conditional,
                "--label-pattern needs --conditional");
  return options;
}

}  // namespace

Command train_command() {
  const auto given = std::make_shared<Given>();
  return {.name = "train",
          .summary = "Train a model on a folder or a file of data",
          .example = "tapegrad train image --data sprites --out runs/sprites --conditional",
          .options = noting_options(*given),
          .run = [given] { return run(options_of(*given)); }};
}

}  // namespace tapegrad::cli
