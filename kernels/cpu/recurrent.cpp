#include "kernels/slots/recurrent.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/cpu/recurrent.cpp"
#include "kernels/cpu/tuned.h"

HWY_BEFORE_NAMESPACE();
namespace tapegrad::kernels::HWY_NAMESPACE {

#include "kernels/cpu/gemm/pack.inc"

#include "kernels/cpu/math.inc"

#include "kernels/cells.inc"

namespace {

template <class Count>
struct VectorOfUnits {
  using Matrix = CellStep<float>::Matrix;

  TAPEGRAD_INLINE float* place(const Matrix& m, int gate) const {
    return m.data + (row * m.stride) + (gate * units) + first;
  }
  TAPEGRAD_INLINE Pack get(const Matrix& m, int gate) const { return load(place(m, gate), count); }
  TAPEGRAD_INLINE void set(const Matrix& m, int gate, Pack values) const {
    store(values, place(m, gate), count);
  }

  int64_t row;
  int64_t first;
  int64_t units;
  Count count;
};

bool cell_step(const Array& gates, const CellArrays& arrays, int64_t t) {
  parallel_for(gates.size(1), 4 * gates.size(2), [&](int64_t begin, int64_t end) {
    const auto step = CellStep<float>::of(gates, arrays, t);
    for (int64_t row = begin; row < end; ++row) {
      for_packs(step.units, [&](int64_t first, auto count) TAPEGRAD_INLINED {
        run_cell(step, VectorOfUnits<decltype(count)>{row, first, step.units, count});
      });
    }
  });
  return true;
}

}  // namespace
}  // namespace tapegrad::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace tapegrad::kernels {
TAPEGRAD_TUNED(cell_step);
}  // namespace tapegrad::kernels
#endif
