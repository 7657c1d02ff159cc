#pragma once

#include "tapegrad/train/apply.h"

namespace tapegrad::train {

void apply_effect(const SavedModel& model, const ApplyOptions& options);

}  // namespace tapegrad::train
