#pragma once

#include "train/tasks/effect/takes.h"

namespace tapegrad::train {

/// Sets each take's delay so that the device's response starts within a few samples, and returns
/// the delay of the clearest take. Where `known` or else 0 does that, it is the one. A pair that is
/// unrelated or drifts apart is a fault, and it fails if they are swapped. docs/effects.md has the
/// method.
int64_t align(Takes& takes, std::optional<int64_t> known);

}  // namespace tapegrad::train
