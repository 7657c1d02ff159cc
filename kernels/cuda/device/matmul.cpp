// The product that runs in float64, and wherever cuBLAS refuses.

#include "kernels/slots/matmul.h"

#include "kernels/portable/portable.h"

namespace tapegrad::kernels {
namespace {

template <class T>
void matmul(const Array& left, const Array& right, const Gradient& out) {
  const View<const T, 3> a(left);
  const View<const T, 3> b(right);
  const bool is_precise = out.array.dtype() != left.dtype();
  const View<T, 3> c(is_precise ? Array() : out.array);
  const View<Real<T>, 3> precise(is_precise ? out.array : Array());
  const int64_t rows = a.size(1);
  const int64_t columns = b.size(2);
  const bool add = out.add;
  sum_rows<Sum<T>>(
      RowCount(out.array.numel(), right.stride(2) == 1), a.size(2),
      [=] TAPEGRAD_HD(int64_t i, int64_t k) {
        const int64_t n = i / columns / rows;
        return a(n, i / columns % rows, k) * b(n, k, i % columns);
      },
      [=] TAPEGRAD_HD(int64_t i, Sum<T> sum) {
        const std::array<int64_t, 3> at = {i / columns / rows, i / columns % rows, i % columns};
        if (c) put(c[at], sum, add);
        if (precise) put(precise[at], sum, add);
      });
}

TAPEGRAD_PORTABLE(matmul);

}  // namespace
}  // namespace tapegrad::kernels
