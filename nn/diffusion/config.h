#pragma once

#include "tapegrad/nn/diffusion/diffusion_model.h"

// A PipelineConfig as the settings "scheduler" and "pipeline". The first is a diffusers
// scheduler_config.json, which holds its `schedule`, and most of its `sampler`.
namespace tapegrad {

PipelineConfig read_pipeline_config(const SavedModel& saved);
ModelSettings pipeline_settings(const PipelineConfig& config);

/// Fills in the size and the classes, and fails if they do not fit the network.
PipelineConfig resolved(PipelineConfig config, const nn::NetworkSizes& network);

/// A network's config, changed for samples (channels, height, width) of so many classes, beside
/// which it sees a picture of `input_channels`.
Json fitted_to_data(Json config, const Shape& shape, int64_t classes, int64_t input_channels);

/// As the key "sample_size" holds it.
Json size_json(const Shape& size);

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
