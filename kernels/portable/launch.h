#pragma once

// The launch primitives, on CPU threads. A portable kernel is a TAPEGRAD_HD lambda that captures
// by value and runs through these alone, so that a GPU back end compiles the same file with its
// own.

#include "core/half.h"
#include "core/parallel.h"
#include "kernels/kernel.h"
#include "kernels/loop.h"
#include "tapegrad/core/random.h"

namespace tapegrad::kernels {

inline constexpr Device this_device = cpu;

/// The type in which long sums of T are taken.
template <class T>
using Sum = double;

/// Calls visit(i) for each i below `count`, in any order. One call costs about `cost` operations.
template <class Visit>
void for_each(int64_t count, int64_t cost, const Visit& visit) {
  parallel_for(count, cost, [&](int64_t begin, int64_t end) {
    for (int64_t i = begin; i < end; ++i) visit(i);
  });
}

/// Calls visit(offsets) for each element of `loop`, in any order. `Often` marks a kernel that a
/// step may launch many times for little data, which a GPU then compiles to share launches too.
template <bool Often = false, class Visit>
void for_each(const Loop& loop, const Visit& visit) {
  parallel_for(loop.count, 2, [&](int64_t begin, int64_t end) {
    // Copies, which the kernel's stores cannot alias.
    const Visit own = visit;
    loop.rows(begin, end, [&](const Offsets at, int64_t length) {
      const auto [a, b, c, d] = loop.strides[0];
      for (int64_t j = 0; j < length; ++j) {
        own(Offsets{at[0] + (j * a), at[1] + (j * b), at[2] + (j * c), at[3] + (j * d)});
      }
    });
  });
}

/// For each row, folds term(row, j) over j below `length` and calls store(row, result). The order
/// is fixed but not specified, so `combine` must be associative and commutative.
template <class Value, class Term, class Combine, class Store>
void reduce_rows(RowCount rows, int64_t length, Value identity, const Term& term,
                 const Combine& combine, const Store& store) {
  for_each(rows.count, 4 * length, [&](int64_t row) {
    Value result = identity;
    for (int64_t j = 0; j < length; ++j) result = combine(result, Value(term(row, j)));
    store(row, result);
  });
}

/// For each row and j, calls store(row, j, the sum of term(row, 0) to term(row, j)).
template <class Value, class Term, class Store>
void scan_rows(RowCount rows, int64_t length, const Term& term, const Store& store) {
  for_each(rows.count, 4 * length, [&](int64_t row) {
    Value sum{};
    for (int64_t j = 0; j < length; ++j) {
      sum += term(row, j);
      store(row, j, sum);
    }
  });
}

/// The draw that a kernel is to use. Only a GPU replays graphs, and so has something to add.
inline Draw current(const Draw& draw) { return draw; }

/// Calls `function.operator()<T>()` with the float type that stores `dtype`.
template <class F>
void with_float(const char* kernel, Dtype dtype, const F& function) {
  require(!is_half(dtype), "{}: the CPU does not compute in {}; convert with to(float32)", kernel,
          dtype);
  if (dtype == float64) {
    function.template operator()<double>();
  } else {
    function.template operator()<float>();
  }
}

}  // namespace tapegrad::kernels
