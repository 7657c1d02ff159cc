#include "kernels/cuda/tiling.h"

#include <algorithm>
#include <bit>

namespace tapegrad::kernels::gpu {
namespace {

/// About as many threads as the largest GPUs need to hide the latency of memory.
constexpr int64_t busy_threads = 1 << 17;
/// Interleaved rows that a block takes at least: a whole 32-byte sector of 16-bit floats.
constexpr int64_t least_width = 16;
/// Threads on any other row: a whole warp, which then reads neighbours.
constexpr int64_t least_lanes = 32;

// The terms of one thread. Fewer do not repay joining them; more lose accuracy in float32.
constexpr int64_t fewest_terms = 4;
constexpr int64_t most_terms = 1024;
/// Up to here a longer loop is quicker than a second pass.
constexpr int64_t unsplit_terms = 32;
constexpr int64_t most_pieces = 4096;

int64_t power_of_two_from(int64_t x) {
  return static_cast<int64_t>(std::bit_ceil(static_cast<uint64_t>(x)));
}

}  // namespace

Tiling::Tiling(RowCount count, int64_t length, bool may_split)
    : rows(count.count), length(length), interleaved(count.interleaved) {
  const int64_t wanted =
      std::max<int64_t>({ceil_div(busy_threads, std::max<int64_t>(rows, 1)),
                         ceil_div(length, most_terms), interleaved ? 1 : least_lanes});
  const int64_t threads = std::min(wanted, ceil_div(length, fewest_terms));
  const int64_t width = interleaved ? std::min(power_of_two_from(rows), least_width) : 1;
  lanes = static_cast<int>(std::min(power_of_two_from(threads), block_size / width));
  if (may_split && length > unsplit_terms * lanes) {
    pieces = static_cast<int>(std::min(ceil_div(threads, lanes), most_pieces));
  }
}

}  // namespace tapegrad::kernels::gpu
