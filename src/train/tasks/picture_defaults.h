#pragma once

#include "tapegrad/nn/diffusion/pixels.h"
#include "train/tasks/network_choice.h"

// How a new model of pictures is chosen from its data and its budget. docs/pictures.md has the
// measurements behind each choice.
namespace tapegrad::train {

/// The space for pictures that have alpha, a palette or flat colours. Others need none.
std::optional<nn::PixelsConfig> choose_pixels(const ImageDataset& images);

ModelDefaults picture_defaults(const TaskSetup& setup, const ImageDataset& images,
                               const std::optional<nn::PixelsConfig>& pixels);

/// Changes a diffusion task's recipe to suit `count` pictures.
Recipe picture_recipe(Recipe recipe, const TrainOptions& options, const DiffusionModel& model,
                      int64_t count);

/// Lets a new UNet start near the identity in each block, and at 0 in its output.
void start_quietly(const nn::DenoisingNetwork& network);

/// What was chosen, for the user.
std::vector<std::string> describe_choices(const DiffusionModel& model);

}  // namespace tapegrad::train
