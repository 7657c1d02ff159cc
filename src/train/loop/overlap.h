#pragma once

#include "tapegrad/data/dataset.h"
#include "tapegrad/train/options.h"

namespace tapegrad::train {

/// Fails if the validation data holds what is trained on, under whatever name.
void check_held_out(const Dataset& training, const Dataset& validation,
                    const TrainOptions& options);

}  // namespace tapegrad::train
