#pragma once

#include <span>

#include "autograd/onnx/program.h"

namespace tapegrad::onnx {

/// A size that the graph leaves open, and where it can be read.
struct FreeSize {
  std::string name = {};
  int input = 0;
  int dim = 0;
  int64_t multiple = 1;
  /// That of the first trace.
  int64_t least = 0;
  /// What that of the last must at least be.
  int64_t checked_at = 0;
};

/// The sizes to trace at: each one either at its least or a step above that, in every combination,
/// and then all far above.
std::vector<std::vector<int64_t>> sizes_to_trace(std::span<const FreeSize> free);

/// One program for any sizes, from the traces at those. Sizes within a trace are sums of products
/// of the free ones, so the near traces settle them, and the far one checks that.
Program generalised(std::span<const Program> traces, std::span<const FreeSize> free);

}  // namespace tapegrad::onnx
