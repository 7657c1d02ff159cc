#pragma once

#include <array>
#include <cstdint>
#include <span>

#include "tapegrad/core/array.h"

// The one matrix product under convolutions, linear layers and attention. It runs on the calling
// thread, and its forms differ only in how they find the elements of the left factor.

namespace tapegrad::kernels {

using Upcoming = std::array<std::span<const float>, 2>;

/// c (rows x columns) = a (rows x depth) b (depth x columns) + bias + addend.
struct Product {
  int64_t rows = 0;
  int64_t columns = 0;
  int64_t depth = 0;
  /// Each row of b must be readable up to a whole number of vectors: see padded_rows.
  const float* b = nullptr;
  int64_t b_stride = 0;
  /// If b is packed into panels, the one from column j on starts at b + j b_column_step.
  int64_t b_column_step = 1;
  float* c = nullptr;
  int64_t c_stride = 0;
  /// If set, row i of the result starts at c + c_offsets[i].
  const int64_t* c_offsets = nullptr;
  const float* bias = nullptr;
  /// It lies as c does, and may be c.
  const float* addend = nullptr;
  /// Each float of a and b stands for two bfloat16 values: see pairs.h.
  bool in_pairs = false;
  /// Whether c, whose rows are then evenly spaced, is likely to lie outside the caches.
  bool fetches_c = false;
  /// What is needed next, which is fetched into the cache while this product computes.
  Upcoming upcoming = {};
};

/// a[i][k] = data[i * row_stride + k * depth_stride], where one of the strides is 1 or has only one
/// element to step over.
struct StridedFactor {
  const float* data = nullptr;
  int64_t row_stride = 0;
  int64_t depth_stride = 1;
};

/// Rows in pieces, such as the pixels under a kernel's taps. Each piece has the product's depth,
/// and b has that many rows for each: a[i][piece * depth + k] = starts[piece * stride + i][k].
struct ListedRows {
  const float* const* starts = nullptr;
  int64_t stride = 0;
  int64_t pieces = 1;
};

/// a[i][k] = starts[k][i]
struct ListedColumns {
  const float* const* starts = nullptr;
};

void gemm(const StridedFactor& a, const Product& product);
void gemm(const ListedRows& a, const Product& product);
void gemm(const ListedColumns& a, const Product& product);

/// A number of rows that every shape of register tile divides.
inline constexpr int64_t gemm_row_multiple = 24;

/// The floats in one vector of the instruction set in use.
int64_t vector_lanes();

/// The columns of the widest register tile.
int64_t panel_width();

/// A stride for rows of this length that holds whole vectors, and is no multiple of 512 bytes: a
/// walk down such rows would meet only a few sets of the cache.
int64_t spacious_stride(int64_t columns);

/// x, or a copy of it, whose last two dimensions are fit to be a StridedFactor.
Array as_factor(const Array& x);

/// x, or a copy of it, whose last dimension is contiguous and fit to be the b of a product.
Array padded_rows(const Array& x);

/// The same, and with its rows evenly spaced throughout.
Array packed_rows(const Array& x);

}  // namespace tapegrad::kernels
