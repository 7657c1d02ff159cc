#include "kernels/cpu/gemm/matrix.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/cpu/gemm/matrix.cpp"
#include "kernels/cpu/tuned.h"

HWY_BEFORE_NAMESPACE();
namespace tapegrad::kernels::HWY_NAMESPACE {

#include "kernels/cpu/gemm/pack.inc"

namespace {

#include "kernels/cpu/transpose.inc"

inline void copy_rows(const Matrix from, const Matrix to) {
  for (int64_t i = 0; i < from.rows; ++i) {
    for_packs(from.columns, [&](int64_t j, auto count) TAPEGRAD_INLINED {
      prefetch(from.row(i) + j, 16 * from.row_stride);
      store(load(from.row(i) + j, count), to.row(i) + j, count);
    });
  }
}

void copy_values(const Matrix from, const Matrix to) {
  if (!from.has_contiguous_rows()) {
    return transpose(from.data, from.column_stride, from.columns, from.rows, to.data,
                     to.row_stride);
  }
  copy_rows(from, to);
}

void cut_panels(const Matrix from, int64_t width, float* to) {
  const auto each_panel = [&](Range rows, const auto& copy) TAPEGRAD_INLINED {
    for (int64_t j = 0; j < from.columns; j += width) {
      const Matrix part = from.part(rows, {j, std::min(j + width, from.columns)});
      copy(part, {to + (j * from.rows) + (rows.begin * width), part.rows, part.columns, width});
    }
  };
  if (!from.has_contiguous_rows()) return each_panel({0, from.rows}, copy_values);
  // Rows are read a few at a time and from end to end, as the processor fetches them best.
  for (int64_t i = 0; i < from.rows; i += 4) each_panel({i, std::min(i + 4, from.rows)}, copy_rows);
}

}  // namespace
}  // namespace tapegrad::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace tapegrad::kernels {

HWY_EXPORT(copy_values);
HWY_EXPORT(cut_panels);

void copy_matrix(const Matrix& from, const Matrix& to) {
  HWY_DYNAMIC_DISPATCH(copy_values)(from, to);
}

void copy_to_panels(const Matrix& from, int64_t width, float* to) {
  HWY_DYNAMIC_DISPATCH(cut_panels)(from, width, to);
}

}  // namespace tapegrad::kernels
#endif
