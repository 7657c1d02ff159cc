#pragma once

#include <optional>

#include "tapegrad/core/array.h"

namespace tapegrad::kernels {

struct Ordering {
  int dim = -1;
  bool descending = false;
  /// How many of the first positions are wanted, if not all.
  std::optional<int64_t> k = {};
  /// What errors call it.
  const char* name = "argsort";
};

/// The int64 positions that put x in order. Equal values keep theirs, and NaN is the largest.
Array argsort(const Array& x, const Ordering& ordering);

}  // namespace tapegrad::kernels
