#include "kernels/slots/sum.h"

#include "kernels/portable/portable.h"

namespace tapegrad::kernels {
namespace {

template <class T>
void sum_to(const Array& x, const Gradient& out, double scale) {
  const Reduction walk(x, out.array);
  const T* terms = x.data<const T>();
  auto* sums = out.array.data<Real<T>>();
  const bool add = out.add;
  sum_rows<Sum<T>>(
      RowCount(walk.kept), walk.reduced.count,
      [=]
      TAPEGRAD_HD(int64_t row, int64_t j) { return terms[walk.kept[row][1] + walk.reduced[j][0]]; },
      [=] TAPEGRAD_HD(int64_t row, Sum<T> sum) { put(sums[walk.kept[row][0]], sum * scale, add); });
}

TAPEGRAD_PORTABLE(sum_to);

}  // namespace
}  // namespace tapegrad::kernels
