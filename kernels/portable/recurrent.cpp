#include "kernels/slots/recurrent.h"

#include "kernels/portable/functions.h"
#include "kernels/portable/portable.h"

namespace tapegrad::kernels {
namespace scalar {
#include "kernels/cells.inc"
}  // namespace scalar

namespace {

template <class T>
struct OneUnit {
  using Matrix = typename CellStep<T>::Matrix;

  TAPEGRAD_HD T& place(const Matrix& m, int gate) const {
    return m.data[(row * m.stride) + (gate * units) + unit];
  }
  TAPEGRAD_HD Real<T> get(const Matrix& m, int gate) const { return place(m, gate); }
  TAPEGRAD_HD void set(const Matrix& m, int gate, Real<T> value) const { place(m, gate) = value; }

  int64_t row;
  int64_t unit;
  int64_t units;
};

template <class T>
void cell_step(const Array& gates, const CellArrays& arrays, int64_t t) {
  const auto step = CellStep<T>::of(gates, arrays, t);
  for_each(gates.size(1) * step.units, 64, [=] TAPEGRAD_HD(int64_t i) {
    scalar::run_cell(step, OneUnit<T>{i / step.units, i % step.units, step.units});
  });
}

TAPEGRAD_PORTABLE(cell_step);

}  // namespace
}  // namespace tapegrad::kernels
