#pragma once

#include "tapegrad/nn/diffusion/pipeline.h"

namespace tapegrad {

/// Tells the network each sample's class as "labels". The label after the last class is "none",
/// which a batch without labels gets.
std::unique_ptr<nn::Conditioner> class_conditioner(std::vector<std::string> names, bool has_none);

/// The inputs that make samples of the class "none", if the model has it.
NamedTensors classless(const DiffusionModel& model);

}  // namespace tapegrad
