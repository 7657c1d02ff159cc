#pragma once

#include "kernels/dims.h"
#include "kernels/portable/portable.h"

namespace tapegrad::kernels {

/// x as one row for each element of `out`, which has size 1 in the dimensions that a row runs
/// along. a and b broadcast to x, or are absent. Offsets are in `out`, x, a and b.
struct Rows {
  Rows(const Array& out, const Array& x, const Array& a = {}, const Array& b = {})
      : starts(out, x, a, b), steps(first_row(out, x), x, a, b) {}

  TAPEGRAD_HD int64_t count() const { return starts.count; }
  TAPEGRAD_HD int64_t length() const { return steps.count; }

  TAPEGRAD_HD Offsets operator[](int64_t row) const { return offsets(starts, row); }
  TAPEGRAD_HD Offsets operator()(int64_t row, int64_t j) const { return from((*this)[row], j); }
  TAPEGRAD_HD Offsets from(const Offsets& start, int64_t j) const {
    const Offsets step = offsets(steps, j);
    return {start[0], start[1] + step[1], start[2] + step[2], start[3] + step[3]};
  }

  Loop starts;
  Loop steps;

 private:
  static Array first_row(const Array& out, const Array& x) {
    Shape shape = x.shape();
    for (int dim = 0; dim < x.dim(); ++dim) {
      if (out.size(dim) != 1) shape[dim] = 1;
    }
    return x.as_strided(shape, x.strides());
  }

  /// loop[i], with a short cut for the usual case that lets the compiler hoist most of the work.
  TAPEGRAD_HD static Offsets offsets(const Loop& loop, int64_t i) {
    if (loop.rank > 1) return loop[i];
    const Offsets& step = loop.strides[0];
    return {i * step[0], i * step[1], i * step[2], i * step[3]};
  }
};

/// The first entry of `dim` alone, even if there is none.
inline Array first_entry(const Array& x, int dim) {
  return x.as_strided(with_size(x.shape(), dim, 1), x.strides());
}

/// The elements of x, or null if it is absent.
template <class T>
T* data_or_null(const Array& x) {
  return x ? x.data<T>() : nullptr;
}

/// Room for one statistic of T for each element of `shape`.
template <class T>
Array statistics(const Shape& shape) {
  return Array::empty(shape, dtype_of<Real<T>>, this_device);
}

}  // namespace tapegrad::kernels
