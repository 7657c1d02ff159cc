#pragma once

#include <filesystem>
#include <string>

#include "tapegrad/train/processes.h"
#include "tapegrad/train/task.h"
#include "train/run/checkpoint.h"

// From a user's options to a run's plan.

namespace tapegrad::train {

/// Those of all tasks. Where two read a name differently, the chosen task's counts.
std::vector<Option> all_options(TrainOptions& options);

/// The value as it is, or if it is a path, as that leads from `folder`.
std::string from_folder(const std::filesystem::path& folder, const Option& option,
                        const std::string& value);

/// The option of that name, or else the budget of minutes times the cores that share it.
std::optional<double> core_minutes_of(const TrainOptions& options);

/// The values of those in `list` that differ from their default.
std::map<std::string, Json> given_options(const OptionList& list, TrainOptions options);

/// Fails unless each of `list` has a value that it would take as text.
void check_options(const OptionList& list, TrainOptions options);

/// Fills in what `options` leave open as the run had it.
TrainOptions continued(TrainOptions options, const Plan& plan, const Position& position);

/// The options in `extra` travel with a model, as its setting "task_options".
TaskSetup setup_from(TrainOptions options, const ModelSettings& base, bool held_out = false);
ModelSettings settings_of(const Task& task, const TrainOptions& options);

/// Lines for the user.
std::vector<std::string> described(const Task& task);
std::string described(const Plan& plan, bool by_minutes);

/// Fills in what `options` leave open as the task advises.
Plan make_plan(const TrainOptions& options, const Task& task);

/// Fails, naming each difference, unless going on with `plan` and `settings` is the same run.
void check_same_run(const std::string& run, const Checkpoint& saved, const Plan& plan,
                    const ModelSettings& settings);

/// Fails, naming a difference, unless all processes are about to do the same.
void check_same_everywhere(const Processes& processes, const std::string& run, int64_t step,
                           Device device, const Plan& plan, const ModelSettings& settings);

}  // namespace tapegrad::train
