#include "kernels/slots/matmul.h"

#include "kernels/cpu/gemm/gemm.h"
#include "kernels/cpu/split.h"
#include "kernels/order.h"
#include "tapegrad/kernels/sum.h"

namespace tapegrad::kernels {
namespace {

/// The memory of up to `count` rows of a matrix from `first` on, if they lie close together.
std::span<const float> rows_of(const Array& x, int64_t n, int64_t first, int64_t count) {
  if (first >= x.size(1) || x.stride(2) != 1 || x.stride(1) > 2 * x.size(2)) return {};
  return {x.data<float>() + (n * x.stride(0)) + (first * x.stride(1)),
          static_cast<size_t>(std::min(count, x.size(1) - first) * x.stride(1))};
}

/// Some rows, counted through all matrices, and some columns of the product, on this thread.
void multiply_part(const Array& a, const Array& b, const Gradient& out, Range rows, Range columns) {
  const Array& c = out.array;
  const Array a_transposed = a.transpose(1, 2);
  const int64_t height = a.size(1);
  const int64_t depth = a.size(2);
  // A block of a stays in the second-level cache while each panel of b passes over it. Where a tile
  // walks down columns of a, their cache lines must last until the next tile.
  const bool by_columns = a.stride(2) != 1;
  const int64_t block_rows = (by_columns ? 16 : 4) * gemm_row_multiple;
  const int64_t block_depth = by_columns ? 64 : 256;
  for (int64_t next = rows.begin; next < rows.end;) {
    const int64_t n = next / height;
    const int64_t i = next % height;
    const int64_t count = std::min({block_rows, height - i, rows.end - next});
    for (int64_t k = 0; k < depth; k += block_depth) {
      gemm(StridedFactor{.data = a.data<float>() + (n * a.stride(0)) + (i * a.stride(1)) +
                                 (k * a.stride(2)),
                         .row_stride = a.stride(1),
                         .depth_stride = a.stride(2)},
           {.rows = count,
            .columns = columns.size(),
            .depth = std::min(block_depth, depth - k),
            .b = b.data<float>() + (n * b.stride(0)) + (k * b.stride(1)) + columns.begin,
            .b_stride = b.stride(1),
            .c = c.data<float>() + (n * c.stride(0)) + (i * c.stride(1)) + columns.begin,
            .c_stride = c.stride(1),
            .add = out.add || k > 0,
            .upcoming = {by_columns ? rows_of(a_transposed, n, k + block_depth, block_depth)
                                    : rows_of(a, n, i + count, count),
                         k + block_depth < depth ? rows_of(b, n, k + block_depth, block_depth)
                                                 : rows_of(c, n, i + count, count)}});
    }
    next += count;
  }
}

/// For one product that is much deeper than high, as a weight's gradient is. Each task takes a part
/// of the depth, so that no two read the same memory.
void multiply_in_layers(const Array& a, const Array& b, const Gradient& out, int64_t layers) {
  const Array sums = Array::empty({layers, a.size(1), b.size(2)});
  parallel_for(layers, a.numel() / layers * b.size(2), [&](int64_t begin, int64_t end) {
    for (int64_t layer = begin; layer < end; ++layer) {
      const Range own = part_of(a.size(2), layers, layer);
      multiply_part(a.narrow(2, own.begin, own.size()), b.narrow(1, own.begin, own.size()),
                    sums.narrow(0, layer, 1), {0, a.size(1)}, {0, b.size(2)});
    }
  });
  sum_to(sums, out);
}

void multiply_by_rows(const Array& left, const Array& right, const Gradient& out) {
  const Array a = as_factor(left);
  const Array b = padded_rows(right);
  const int64_t cost = a.size(1) * b.size(2) / 8;
  const int64_t layers = std::min(worthwhile_tasks(a.size(2), cost), a.size(2) / (4 * a.size(1)));
  if (a.size(0) == 1 && layers >= std::max(2, worthwhile_threads(a.size(2), cost))) {
    return multiply_in_layers(a, b, out, layers);
  }
  const Split split({.rows = a.size(0) * a.size(1),
                     .enough_rows = gemm_row_multiple,
                     .columns = b.size(2),
                     .column_unit = 2 * vector_lanes(),
                     .cost = a.size(2) * b.size(2) / 8});
  split.each([&](const Split::Task& task) { multiply_part(a, b, out, task.rows, task.columns); });
}

bool matmul(const Array& a, const Array& b, const Gradient& c) {
  if (a.dtype() != float32) return false;
  if (c.array.stride(1) == 1 && (c.array.stride(2) != 1 || c.array.size(2) == 1)) {
    multiply_by_rows(b.transpose(1, 2), a.transpose(1, 2), {c.array.transpose(1, 2), c.add});
  } else if (c.array.stride(2) == 1) {
    multiply_by_rows(a, b, c);
  } else {
    write_in_order(c, row_major(3), [&](const Gradient& dense) { multiply_by_rows(a, b, dense); });
  }
  return true;
}

const bool matmul_filled = slots::matmul.set_tuned(cpu, matmul);

}  // namespace
}  // namespace tapegrad::kernels
