// Threads come from for_each alone.
#define EIGEN_DONT_PARALLELIZE
#include <Eigen/Core>

#include "kernels/order.h"
#include "kernels/portable/portable.h"
#include "kernels/slots/matmul.h"

namespace tapegrad::kernels {
namespace {

template <class T>
auto matrix(const Array& stack, int64_t index) {
  using Matrix = Eigen::Matrix<T, Eigen::Dynamic, Eigen::Dynamic, Eigen::RowMajor>;
  return Eigen::Map<Matrix>(stack.select(0, index).data<T>(), stack.size(1), stack.size(2));
}

template <class T>
void matmul(const Array& left, const Array& right, const Gradient& out) {
  const Array a = contiguous(left);
  const Array b = contiguous(right);
  write_in_order(out, row_major(3), [&](const Gradient& c) {
    if (!c.add) kernels::fill(c.array, 0);
    for_each(a.size(0), a.size(1) * a.size(2) * b.size(2), [&](int64_t i) {
      matrix<T>(c.array, i).noalias() += matrix<T>(a, i) * matrix<T>(b, i);
    });
  });
}

TAPEGRAD_PORTABLE(matmul);

}  // namespace
}  // namespace tapegrad::kernels
