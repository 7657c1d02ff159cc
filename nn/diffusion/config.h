#pragma once

#include <string>

#include "tapegrad/nn/diffusion/pipeline.h"
#include "tapegrad/nn/models/unet2d.h"

namespace tapegrad {

/// The settings "model", "scheduler" and "pipeline", as values.
struct DiffusionSettings {
  nn::UNet2dConfig unet = {};
  PipelineConfig pipeline = {};
};

/// The height and width of the UNet's samples: its sample_size, rounded up to what it can take.
Shape padded_size(const nn::UNet2dConfig& unet);

/// Fills in the size and the classes, and fails if the two parts do not fit together.
DiffusionSettings resolved(DiffusionSettings settings);

/// Resolved. `source` is what errors call them.
DiffusionSettings read_diffusion_settings(const ModelSettings& settings, const std::string& source);
ModelSettings to_model_settings(const DiffusionSettings& settings);

}  // namespace tapegrad
