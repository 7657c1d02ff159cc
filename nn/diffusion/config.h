#pragma once

#include "tapegrad/nn/diffusion/diffusion_model.h"

// A PipelineConfig as the settings "scheduler" and "pipeline".
namespace tapegrad {

PipelineConfig read_pipeline_config(const SavedModel& saved);
ModelSettings pipeline_settings(const PipelineConfig& config);

/// Fills in the size and the classes, and fails if they do not fit the network.
PipelineConfig resolved(PipelineConfig config, const nn::NetworkSizes& network);

/// As the key "sample_size" holds it.
Json size_json(const Shape& size);

}  // namespace tapegrad
