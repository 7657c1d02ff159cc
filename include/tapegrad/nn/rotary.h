#pragma once

#include "tapegrad/autograd/tensor.h"

namespace tapegrad::nn {

struct RotaryOptions {
  /// Pair i of an axis's n turns by position * base^(-i / n).
  double base = 10000;
  /// Whether a pair is two neighbours, as in the paper, or features i and i + E / 2, as in
  /// GPT-NeoX.
  bool interleaved = true;
};

/// Rotary positions (Su et al. 2021) for queries or keys (N, ..., L, E), whose products then depend
/// only on the positions' differences. Those are 0 to L - 1, or given as (L), (N, L) or (N, L,
/// axes), where N may be 1 and each axis turns an equal share of the pairs.
Tensor rotary(const Tensor& x, const Tensor& positions = {}, const RotaryOptions& options = {});

/// The positions (1, rows columns, 2) of a picture's tokens, row by row: each is its row and
/// column.
Tensor grid_positions(int64_t rows, int64_t columns, const TensorOptions& options = {});

}  // namespace tapegrad::nn
