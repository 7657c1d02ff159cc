#pragma once

#include "train/tasks/picture_data.h"

// How a new model of pictures is chosen from its data and its budget. docs/pictures.md has the
// measurements behind each choice.
namespace tapegrad::train {

ModelDefaults picture_defaults(const TaskSetup& setup, const PictureData& data);

/// Changes a diffusion task's recipe to suit `count` pictures.
Recipe picture_recipe(Recipe recipe, const TrainOptions& options, const DiffusionModel& model,
                      int64_t count);

/// Lets a new UNet start near the identity in each block, and at 0 in its output. Other networks
/// start as they are.
void start_quietly(const nn::DenoisingNetwork& network);

/// What was chosen, for the user.
std::vector<std::string> describe_choices(const DiffusionModel& model);

}  // namespace tapegrad::train
