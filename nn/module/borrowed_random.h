#pragma once

#include "autograd/scoped_value.h"
#include "tapegrad/core/random.h"

namespace tapegrad {

/// Restarts default_random() from a seed while it lives, and then gives the caller's back.
struct BorrowedRandom : ScopedValue<Random> {
  explicit BorrowedRandom(uint64_t seed = 0) : ScopedValue(default_random(), Random(seed)) {}
};

}  // namespace tapegrad
