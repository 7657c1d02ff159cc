#pragma once

#include <span>

#include "kernels/cpu/split.h"
#include "tapegrad/core/array.h"

namespace tapegrad::kernels {

/// A view of floats, in which one of the strides is 1 or has only one element to step over.
struct Matrix {
  float* row(int64_t i) const { return data + (i * row_stride); }
  Matrix transposed() const { return {data, columns, rows, column_stride, row_stride}; }
  bool has_contiguous_rows() const { return column_stride == 1 || columns == 1; }

  Matrix part(Range own) const {
    return {row(own.begin), own.size(), columns, row_stride, column_stride};
  }
  Matrix part(Range own_rows, Range own_columns) const {
    return part(own_rows).transposed().part(own_columns).transposed();
  }

  /// The memory of as many of these rows as there are, if they lie close together.
  std::span<const float> memory(Range own) const {
    if (own.begin >= rows || column_stride != 1 || row_stride > 2 * columns) return {};
    return {row(own.begin),
            static_cast<size_t>((std::min(own.end, rows) - own.begin) * row_stride)};
  }

  float* data = nullptr;
  int64_t rows = 0;
  int64_t columns = 0;
  int64_t row_stride = 0;
  int64_t column_stride = 1;
};

/// Copies on the calling thread, to contiguous rows.
void copy_matrix(const Matrix& from, const Matrix& to);

/// The same, to matrices of `width` contiguous columns that follow one another.
void copy_to_panels(const Matrix& from, int64_t width, float* to);

}  // namespace tapegrad::kernels
