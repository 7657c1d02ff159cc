#pragma once

// Products of 16-bit tiles that one warp holds in its registers, from Ampere on. A thread holds its
// part of two rows: row lane / 4, and the one eight further down.

#include "kernels/cuda/device/runs.h"

namespace tapegrad::kernels::gpu {

/// Columns 2 (lane % 4) and the next of a 16 x 8 tile: those of the upper row, then of the lower.
using Quad = std::array<float, 4>;

/// sums += a (16 x 16) times b (16 x 8), with the operands as PTX's mma lays them out.
template <class T>
TAPEGRAD_DEVICE void multiply_add([[maybe_unused]] Quad& sums,
                                  [[maybe_unused]] const std::array<uint32_t, 4>& a,
                                  [[maybe_unused]] const std::array<uint32_t, 2>& b) {
#if __CUDA_ARCH__ >= 800
#define TAPEGRAD_MMA(type)                                              \
  asm("mma.sync.aligned.m16n8k16.row.col.f32." type "." type            \
      ".f32 "                                                           \
      "{%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, {%0, %1, %2, %3};" \
      : "+f"(sums[0]), "+f"(sums[1]), "+f"(sums[2]), "+f"(sums[3])      \
      : "r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]), "r"(b[0]), "r"(b[1]))
  if constexpr (T::dtype == bfloat16) {
    TAPEGRAD_MMA("bf16");
  } else {
    TAPEGRAD_MMA("f16");
  }
#undef TAPEGRAD_MMA
#endif
}

/// An 8 x 8 tile, of which a thread holds two neighbours in row lane / 4, transposed.
TAPEGRAD_DEVICE uint32_t transposed(uint32_t pair) {
#ifdef __CUDA_ARCH__
  asm volatile("movmatrix.sync.aligned.m8n8.trans.b16 %0, %0;" : "+r"(pair));
#endif
  return pair;
}

/// Scores of 16 rows against 16 others: those against the first eight, and against the rest.
using Scores = std::array<Quad, 2>;

/// 16 rows of `Width` columns. Of each 32 columns, a thread holds run number lane % 4. A product
/// may take the columns in any order, so those runs serve as its operands as they are loaded.
template <class T, int Width>
struct Tile {
  static constexpr int pairs = Width / 8;
  /// A product of Scores and a Tile. Quad i has the columns of the thread's pair i.
  using Sums = std::array<Quad, pairs>;

  /// The dot product of each row with each of `other`.
  TAPEGRAD_DEVICE Scores against(const Tile& other) const {
    Scores scores = {};
    for (int half = 0; half < 2; ++half) {
      for (int i = 0; i < pairs; i += 2) {
        multiply_add<T>(scores[half], {rows[0][i], rows[1][i], rows[0][i + 1], rows[1][i + 1]},
                        {other.rows[half][i], other.rows[half][i + 1]});
      }
    }
    return scores;
  }

  /// Adds `weights` times this tile to `sums`.
  TAPEGRAD_DEVICE void add_weighted(const Scores& weights, Sums& sums) const {
    const auto pair = [&](int half, int i) {
      return paired<T>(weights[half][i], weights[half][i + 1]);
    };
    const std::array rounded = {pair(0, 0), pair(0, 2), pair(1, 0), pair(1, 2)};
    for (int i = 0; i < pairs; ++i) {
      multiply_add<T>(sums[i], rounded, {transposed(rows[0][i]), transposed(rows[1][i])});
    }
  }

  /// The dot product of the thread's upper or lower row with the same row of `other`.
  TAPEGRAD_DEVICE float dot(const Tile& other, int half) const {
    float sum = 0;
    for (int i = 0; i < pairs; i += 4) {
      const auto run = [&](const auto& row) {
        return unpaired<T>({row[i], row[i + 1], row[i + 2], row[i + 3]});
      };
      const Run a = run(rows[half]);
      const Run b = run(other.rows[half]);
      for (int j = 0; j < run_length; ++j) sum += a[j] * b[j];
    }
    return warp_sum<4>(sum);
  }

  std::array<std::array<uint32_t, pairs>, 2> rows = {};
};

}  // namespace tapegrad::kernels::gpu
