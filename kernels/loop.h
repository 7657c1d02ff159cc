#pragma once

#include <algorithm>
#include <array>
#include <initializer_list>

#include "tapegrad/core/array.h"

namespace tapegrad::kernels {

/// One element's offset in each array of a Loop.
using Offsets = std::array<int64_t, 4>;

/// A walk over the elements of up to four arrays at once, in the memory order of the first. The
/// others are broadcast to its shape, and absent ones stay at offset 0. Dimensions that are evenly
/// spaced in all of them are merged, so dense arrays make a single row.
struct Loop {
  template <class... Arrays>
  explicit Loop(const Array& first, const Arrays&... others) {
    static_assert(sizeof...(others) < 4);
    plan({&first, &others...});
  }

  TAPEGRAD_HD Offsets operator[](int64_t index) const {
    Offsets at{};
    for (int dim = 0; dim < rank; ++dim) {
      const int64_t rest = dim + 1 < rank ? index / sizes[dim] : 0;
      for (int i = 0; i < 4; ++i) at[i] += (index - rest * sizes[dim]) * strides[dim][i];
      index = rest;
    }
    return at;
  }

  /// Calls visit(offsets, length) for each piece of a row in [begin, end). Within a row the
  /// offsets advance by strides[0].
  template <class F>
  void rows(int64_t begin, int64_t end, const F& visit) const {
    if (rank == 1) {
      if (begin < end) visit((*this)[begin], end - begin);
      return;
    }
    while (begin < end) {
      // Dividing only once for each plane keeps short rows cheap.
      Offsets at = (*this)[begin];
      int64_t skipped = begin % sizes[0];
      for (int64_t row = begin / sizes[0] % sizes[1]; row < sizes[1] && begin < end; ++row) {
        const int64_t length = std::min(sizes[0] - skipped, end - begin);
        visit(at, length);
        for (int i = 0; i < 4; ++i) at[i] += strides[1][i] - (skipped * strides[0][i]);
        begin += length;
        skipped = 0;
      }
    }
  }

  int64_t count = 1;
  /// At least 1. Dimension 0 is the fastest.
  int rank = 0;
  std::array<int64_t, max_rank> sizes{};
  std::array<Offsets, max_rank> strides{};

 private:
  void plan(std::initializer_list<const Array*> arrays);
};

/// How many rows a reduction has, with a hint that changes only a GPU's speed.
struct RowCount {
  RowCount(int64_t count, bool interleaved = false) : count(count), interleaved(interleaved) {}
  /// The rows that `starts` walks, in the array whose offset is number 1.
  explicit RowCount(const Loop& starts) : RowCount(starts.count, starts.strides[0][1] == 1) {}

  int64_t count;
  /// Whether neighbours in memory belong to successive rows, as channels-last channels do.
  bool interleaved;
};

/// A reduction of x into `out`, which has the rank of x and size 1 in each reduced dimension.
/// Offset 0 is in `out` for `kept` and in x for `reduced`; offset 1 of `kept` is in x.
struct Reduction {
  Reduction(const Array& x, const Array& out);

  Loop kept;
  Loop reduced;
};

}  // namespace tapegrad::kernels
