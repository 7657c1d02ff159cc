// The gradient of a small table, such as a codebook. The plain kernel would leave a few threads to
// walk through all indices, so here each entry sums up the indices that name it.

#include "kernels/portable/rows.h"
#include "kernels/slots/index.h"

namespace tapegrad::kernels {
namespace {

/// Every entry reads a whole line of indices, which pays only while the GPU has threads to spare.
constexpr int64_t most_entries = 1 << 16;

template <class T>
void sum_by_entry(const Array& dy, const Array& index, int dim, const Array& sums) {
  const Array entries = sums.as_strided(with_size(dy.shape(), dim, sums.size(dim)), sums.strides());
  const Array numbers = sums.as_strided(with_size(Shape::filled(dy.dim(), 1), dim, sums.size(dim)),
                                        Shape::filled(dy.dim(), 1));
  const Loop loop(entries, first_entry(dy, dim), first_entry(index, dim), numbers);
  const T* in = dy.data<const T>();
  const auto* positions = index.data<const int64_t>();
  auto* out = sums.data<Real<T>>();
  const int64_t in_step = dy.stride(dim);
  const int64_t index_step = index.stride(dim);
  sum_rows<Sum<T>>(
      loop.count, dy.size(dim),
      [=] TAPEGRAD_HD(int64_t entry, int64_t j) {
        const Offsets at = loop[entry];
        return positions[at[2] + (j * index_step)] == at[3] ? Sum<T>(in[at[1] + (j * in_step)]) : 0;
      },
      [=] TAPEGRAD_HD(int64_t entry, Sum<T> sum) { put(out[loop[entry][0]], sum, true); });
}

bool table_gradient(const Array& dy, const Array& index, const int& dim, const Array& sums) {
  if (sums.numel() > most_entries) return false;
  with_float("gather_backward", dy.dtype(),
             [&]<class T>() { sum_by_entry<T>(dy, index, dim, sums); });
  return true;
}

const bool table_gradient_filled = slots::gather_backward.set_tuned(cuda, table_gradient);

}  // namespace
}  // namespace tapegrad::kernels
