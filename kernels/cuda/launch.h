#pragma once

// The launch primitives of portable/launch.h, which says what they promise, on a GPU. Whatever is
// built on them stays private to its library, so these never meet the CPU's of the same names.

#include <type_traits>

#include "core/half.h"
#include "kernels/cuda/grid.h"
#include "kernels/cuda/tiling.h"
#include "kernels/kernel.h"
#include "kernels/loop.h"
#include "tapegrad/core/random.h"

namespace tapegrad::kernels {
namespace gpu {

template <class Value>
Array scratch(int64_t count) {
  return Array::empty({count, sizeof(Value)}, uint8, cuda);
}

template <class Visit, bool Often>
struct ForEachProgram {
  static constexpr int threads = 256;
  static constexpr bool is_joinable = Often;

  TAPEGRAD_DEVICE void operator()(int64_t block) const {
    const int64_t i = (block * threads) + threadIdx.x;
    if (i < count) visit(i);
  }

  int64_t count;
  Visit visit;
};

template <bool Often = false, class Visit>
void run_threads(int64_t count, const Visit& visit) {
  using Program = ForEachProgram<Visit, Often>;
  launch(ceil_div(count, Program::threads), Program{count, visit});
}

template <class Visit>
struct VisitOfLoop {
  TAPEGRAD_HD void operator()(int64_t i) const { visit(loop[i]); }

  Loop loop;
  Visit visit;
};

/// Either pass of a reduction, so that one kernel serves both.
template <class Value, class Term, class Combine, class Store>
struct ReduceProgram {
  static constexpr int threads = block_size;

  /// A row's lanes are joined through shared memory until those that are left share a warp.
  TAPEGRAD_DEVICE void operator()(int64_t block) const {
    const auto thread = static_cast<int>(threadIdx.x);
    auto* shared = shared_values<Value, threads>();
    Value result = shared[thread] = load(block, thread);
    int step = tiling.lanes / 2;
    for (; step * tiling.lane_gap() >= warp_size; step /= 2) {
      __syncthreads();
      if (tiling.lane(thread) >= step) continue;
      shared[thread] = result = combine(result, shared[thread + (step * tiling.lane_gap())]);
    }
    for (; step > 0; step /= 2) {
      result = combine(result, from_lane(result, thread ^ (step * tiling.lane_gap())));
    }
    store(block, thread, result);
  }

  TAPEGRAD_HD Value load(int64_t block, int thread) const {
    const int64_t row = tiling.row(block, thread);
    Value result = identity;
    if (row >= tiling.rows) return result;
    const int64_t first = (tiling.piece(block) * tiling.lanes) + tiling.lane(thread);
    const int64_t step = int64_t{tiling.pieces} * tiling.lanes;
    if (pieces_in != nullptr) {
      for (int64_t j = first; j < tiling.length; j += step) {
        result = combine(result, pieces_in[(row * tiling.length) + j]);
      }
    } else {
      for (int64_t j = first; j < tiling.length; j += step) {
        result = combine(result, Value(term(row, j)));
      }
    }
    return result;
  }

  TAPEGRAD_HD void store(int64_t block, int thread, const Value& result) const {
    const int64_t row = tiling.row(block, thread);
    if (row >= tiling.rows || tiling.lane(thread) != 0) return;
    if (pieces_out != nullptr) {
      pieces_out[(row * tiling.pieces) + tiling.piece(block)] = result;
    } else {
      finish(row, result);
    }
  }

  Tiling tiling;
  Value identity;
  Term term;
  Combine combine;
  Store finish;
  const Value* pieces_in = nullptr;
  Value* pieces_out = nullptr;
};

/// A scan in tiles of one block. The first pass keeps each tile's total, and once those have been
/// scanned, the second adds them to the later tiles.
template <class Value, class Term, class Store>
struct ScanProgram {
  static constexpr int threads = block_size;

  TAPEGRAD_DEVICE void operator()(int64_t block) const {
    const auto thread = static_cast<int>(threadIdx.x);
    const int lane = thread % warp_size;
    Value sum = load(block, thread);
    for (int gap = 1; gap < warp_size; gap *= 2) {
      const Value earlier = from_lane(sum, lane - gap);
      if (lane >= gap) sum = earlier + sum;
    }
    auto* warp_totals = shared_values<Value, threads / warp_size>();
    if (lane == warp_size - 1) warp_totals[thread / warp_size] = sum;
    __syncthreads();
    Value before{};
    for (int warp = 0; warp < thread / warp_size; ++warp) before += warp_totals[warp];
    store(block, thread, before + sum);
  }

  TAPEGRAD_HD int64_t column(int64_t block, int thread) const {
    return (block % tiles * block_size) + thread;
  }

  TAPEGRAD_HD Value load(int64_t block, int thread) const {
    const int64_t j = column(block, thread);
    return j < length ? Value(term(block / tiles, j)) : Value{};
  }

  TAPEGRAD_HD void store(int64_t block, int thread, Value sum) const {
    const int64_t j = column(block, thread);
    if (only_totals) {
      if (thread == block_size - 1) totals[block] = sum;
    } else if (j < length) {
      finish(block / tiles, j, j < block_size ? sum : totals[block - 1] + sum);
    }
  }

  int64_t length;
  int64_t tiles;
  Term term;
  Store finish;
  Value* totals = nullptr;
  bool only_totals = false;
};

/// A scan with one thread for each row.
template <class Value, class Term, class Store>
struct ShortScanProgram {
  TAPEGRAD_HD void operator()(int64_t row) const {
    Value sum{};
    for (int64_t j = 0; j < length; ++j) {
      sum += term(row, j);
      finish(row, j, sum);
    }
  }

  int64_t length;
  Term term;
  Store finish;
};

/// The term and the store of a scan in place.
template <class Value>
struct InPlace {
  TAPEGRAD_HD Value operator()(int64_t row, int64_t j) const { return values[(row * length) + j]; }
  TAPEGRAD_HD void operator()(int64_t row, int64_t j, Value sum) const {
    values[(row * length) + j] = sum;
  }

  Value* values;
  int64_t length;
};

}  // namespace gpu

inline constexpr Device this_device = cuda;

/// Most GPUs are slow in double, and a tree of short sums keeps float accurate.
template <class T>
using Sum = std::conditional_t<std::is_same_v<T, double>, double, float>;

template <class Visit>
void for_each(int64_t count, int64_t /*cost*/, const Visit& visit) {
  gpu::run_threads(count, visit);
}

template <bool Often = false, class Visit>
void for_each(const Loop& loop, const Visit& visit) {
  gpu::run_threads<Often>(loop.count, gpu::VisitOfLoop<Visit>{loop, visit});
}

template <class Value, class Term, class Combine, class Store>
void reduce_rows(RowCount rows, int64_t length, Value identity, const Term& term,
                 const Combine& combine, const Store& store) {
  gpu::ReduceProgram<Value, Term, Combine, Store> program{gpu::Tiling(rows, length, true), identity,
                                                          term, combine, store};
  Array pieces;
  if (program.tiling.pieces > 1) {
    pieces = gpu::scratch<Value>(rows.count * program.tiling.pieces);
    program.pieces_out = reinterpret_cast<Value*>(pieces.bytes());
    gpu::launch(program.tiling.blocks(), program);
    program.tiling = gpu::Tiling(rows.count, program.tiling.pieces, false);
    program.pieces_in = std::exchange(program.pieces_out, nullptr);
  }
  gpu::launch(program.tiling.blocks(), program);
}

template <class Value, class Term, class Store>
void scan_rows(RowCount rows, int64_t length, const Term& term, const Store& store) {
  if (length <= 32 || (rows.interleaved && length <= gpu::block_size)) {
    gpu::run_threads(rows.count, gpu::ShortScanProgram<Value, Term, Store>{length, term, store});
    return;
  }
  const int64_t tiles = ceil_div(length, gpu::block_size);
  gpu::ScanProgram<Value, Term, Store> program{length, tiles, term, store};
  Array totals;
  if (tiles > 1) {
    totals = gpu::scratch<Value>(rows.count * tiles);
    program.totals = reinterpret_cast<Value*>(totals.bytes());
    program.only_totals = true;
    gpu::launch(rows.count * tiles, program);
    program.only_totals = false;
    const gpu::InPlace<Value> in_place{program.totals, tiles};
    scan_rows<Value>(rows.count, tiles, in_place, in_place);
  }
  gpu::launch(rows.count * tiles, program);
}

TAPEGRAD_HD inline Draw current(Draw draw) {
  if (draw.progress != nullptr) {
    draw.step += draw.progress->steps;
    draw.number += draw.progress->numbers;
  }
  return draw;
}

template <class F>
void with_float(const char* /*kernel*/, Dtype dtype, const F& function) {
  if (dtype == float64) function.template operator()<double>();
  if (dtype == float32) function.template operator()<float>();
  if (dtype == bfloat16) function.template operator()<BFloat16>();
  if (dtype == float16) function.template operator()<Float16>();
}

}  // namespace tapegrad::kernels
