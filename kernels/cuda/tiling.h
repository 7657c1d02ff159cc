#pragma once

#include <cstdint>

#include "core/arithmetic.h"
#include "kernels/loop.h"

namespace tapegrad::kernels::gpu {

/// The threads of a block that reduces or scans.
inline constexpr int block_size = 512;

/// How the threads of a reduction share its rows. A block takes block_size / lanes rows, with
/// `lanes` threads on each, and `pieces` blocks share the same rows. It depends on the sizes alone,
/// so every GPU adds in the same order.
struct Tiling {
  /// With `may_split`, rows that are few and long are cut into pieces for a second pass to join.
  Tiling(RowCount count, int64_t length, bool may_split);

  int64_t blocks() const { return ceil_div(rows, block_size / lanes) * pieces; }

  TAPEGRAD_HD int64_t row(int64_t block, int thread) const {
    const int width = block_size / lanes;
    return (block / pieces * width) + (interleaved ? thread % width : thread / lanes);
  }
  TAPEGRAD_HD int64_t piece(int64_t block) const { return block % pieces; }
  TAPEGRAD_HD int lane(int thread) const { return thread / lane_gap() % lanes; }
  /// How many threads lie from one lane of a row to the next.
  TAPEGRAD_HD int lane_gap() const { return interleaved ? block_size / lanes : 1; }

  int64_t rows;
  int64_t length;
  /// Whether neighbouring threads take neighbouring rows, rather than neighbours within a row.
  bool interleaved;
  /// A power of two.
  int lanes = 1;
  int pieces = 1;
};

}  // namespace tapegrad::kernels::gpu
