#pragma once

#include <string>

#include "tapegrad/nn/diffusion/pipeline.h"

// A diffusers scheduler_config.json holds a PipelineConfig's `schedule`, and most of its `sampler`.

namespace tapegrad {

/// The release whose files these are.
inline constexpr const char* diffusers_version = "0.35.2";

/// A key that is absent has diffusers' default. `source` is what errors call the text.
PipelineConfig read_scheduler_json(const std::string& json, const std::string& source);
std::string scheduler_json(const PipelineConfig& config);

/// Whether the setting "pipeline" chooses the sampler. It does unless the scheduler has been
/// swapped for another class than is written here.
bool has_own_sampler(const ModelSettings& settings);

/// Names the class and the options of the scheduler that sampling by `config` leaves out.
void warn_of_unapplied_options(const ModelSettings& settings, const PipelineConfig& config,
                               const std::string& source);

/// As in "DDPMScheduler".
std::string scheduler_class(const std::string& json);

}  // namespace tapegrad
