#pragma once

// Sums down the columns of a matrix whose rows are dense, such as the channels of pixels.

#include "kernels/cuda/device/runs.h"
#include "tapegrad/kernels/sum.h"

namespace tapegrad::kernels::gpu {

/// How a block of `Threads` covers some columns. A warp is one to four runs wide, and takes as many
/// rows as it then has threads for. Warps lie side by side to make up the width.
template <int Threads>
class ColumnTile {
 public:
  explicit ColumnTile(int64_t columns) {
    const int runs_log2 = std::bit_width(static_cast<uint32_t>(ceil_div(columns, run_length) - 1));
    width_log2_ = std::min(runs_log2, 2);
    abreast_log2_ = runs_log2 - width_log2_;
  }

  /// How many rows the block takes at a time.
  TAPEGRAD_HD int rows() const { return Threads >> (width_log2_ + abreast_log2_); }

  /// This thread's run, which may lie beyond the columns, and its first row.
  TAPEGRAD_DEVICE int run() const {
    return (low_bits(warp(), abreast_log2_) << width_log2_) + low_bits(lane(), width_log2_);
  }
  TAPEGRAD_DEVICE int row() const {
    return (((warp() >> abreast_log2_) * warp_size) + lane()) >> width_log2_;
  }

  /// Puts the sums of the warp's runs into its part of `shared`, which has a float for each thread.
  TAPEGRAD_DEVICE void share(Run sums, float* shared) const {
    // In each round, a thread hands half of its columns over, and takes on the other half.
#pragma unroll
    for (int kept = run_length / 2; kept > 0; kept /= 2) {
      const bool is_upper = (lane() & (4 * kept)) != 0;
#pragma unroll
      for (int i = 0; i < kept; ++i) {
        const float given = is_upper ? sums[i] : sums[i + kept];
        sums[i] =
            (is_upper ? sums[i + kept] : sums[i]) + __shfl_xor_sync(whole_warp, given, 4 * kept);
      }
    }
    for (int gap = 2; gap >= 1 << width_log2_; gap /= 2)
      sums[0] += __shfl_xor_sync(whole_warp, sums[0], gap);
    shared[(warp() * warp_size) + (lane() % 4 * run_length) + (lane() / 4)] = sums[0];
  }

  /// A column's sum, once all threads have shared theirs and have met at a barrier.
  TAPEGRAD_DEVICE float total(const float* shared, int column) const {
    float sum = 0;
    for (int at = column; at < Threads; at += warp_size << abreast_log2_) sum += shared[at];
    return sum;
  }

 private:
  TAPEGRAD_DEVICE static int warp() { return static_cast<int>(threadIdx.x / warp_size); }
  TAPEGRAD_DEVICE static int lane() { return static_cast<int>(threadIdx.x % warp_size); }
  TAPEGRAD_DEVICE static int low_bits(int number, int count) { return number & ((1 << count) - 1); }

  int width_log2_;
  int abreast_log2_;
};

/// A block sums a piece of the rows of 32 columns of one matrix.
template <size_t Count, class Term>
struct ColumnSumProgram {
  static constexpr int threads = 256;
  static constexpr bool is_joinable = true;

  TAPEGRAD_DEVICE void operator()(int block) const {
    const int first_column = column_blocks.take(block) * warp_size;
    const int piece = pieces.take(block);
    Place place = place_of((first_column / run_length) + tile.run(), columns, {0, block});
    std::array<Run, Count> sums = {};
    for (int row = (piece * tile.rows()) + tile.row(); row < rows && place.count > 0;
         row += row_step) {
      place.outer[0] = row;
      const std::array<Run, Count> terms = term(place);
      for (size_t k = 0; k < Count; ++k)
        sums[k] = run_of([&](int i) { return sums[k][i] + terms[k][i]; });
    }
    auto* shared = shared_values<float, Count * threads>();
    for (size_t k = 0; k < Count; ++k) tile.share(sums[k], shared + (k * threads));
    __syncthreads();
    const auto column = static_cast<int>(threadIdx.x);
    if (column >= warp_size || first_column + column >= columns) return;
    for (size_t k = 0; k < Count; ++k) {
      put(out[k][(block * matrix_stride) + (piece * columns) + first_column + column],
          scale * tile.total(shared + (k * threads), column), add);
    }
  }

  Term term;
  ColumnTile<threads> tile;
  Divider column_blocks, pieces;
  int rows, columns, row_step;
  std::array<float*, Count> out = {};
  int64_t matrix_stride = 0;
  float scale = 1;
  bool add = false;
};

struct ColumnSumOptions {
  double scale = 1;
  bool add = false;
  /// Fewer spread a small matrix over more of the GPU.
  int64_t runs_per_thread = 8;
};

/// Sums term(place), which gives `Count` runs, over the rows of matrices of `shape` (B, R, C). The
/// results are float32 (B, 1, C), with dense columns and the same strides.
template <size_t Count, class Term>
void sum_columns(const Shape& shape, const Term& term, const std::array<Array, Count>& results,
                 const ColumnSumOptions& options) {
  using Program = ColumnSumProgram<Count, Term>;
  const ColumnTile<Program::threads> tile(std::min<int64_t>(shape[2], warp_size));
  const int64_t column_blocks = ceil_div(shape[2], warp_size);
  const int64_t passes = ceil_div(shape[1], tile.rows());
  const int64_t pieces =
      passes <= 2 * options.runs_per_thread ? 1 : ceil_div(passes, options.runs_per_thread);
  Program program = {term,
                     tile,
                     Divider(column_blocks),
                     Divider(pieces),
                     static_cast<int>(shape[1]),
                     static_cast<int>(shape[2]),
                     static_cast<int>(pieces * tile.rows())};
  std::array<Array, Count> sums = results;
  for (size_t k = 0; k < Count; ++k) {
    if (pieces > 1) sums[k] = Array::empty({shape[0], pieces, shape[2]}, float32, cuda);
    program.out[k] = sums[k].template data<float>();
  }
  program.matrix_stride = sums[0].stride(0);
  if (pieces == 1) {
    program.scale = static_cast<float>(options.scale);
    program.add = options.add;
  }
  launch(shape[0] * pieces * column_blocks, program);
  for (size_t k = 0; k < Count && pieces > 1; ++k) {
    kernels::sum_to(sums[k], {results[k], options.add}, options.scale);
  }
}

}  // namespace tapegrad::kernels::gpu
