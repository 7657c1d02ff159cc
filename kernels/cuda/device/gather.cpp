// The gradient of a small table, such as a codebook. The plain kernel would leave a few threads to
// walk through all indices, so here each entry sums up the indices that name it.

#include "kernels/portable/portable.h"
#include "kernels/slots/index.h"

namespace tapegrad::kernels {
namespace {

/// Every entry reads a whole line of indices, which pays only while the GPU has threads to spare.
constexpr int64_t most_entries = 1 << 16;

/// All are matrices, and the indices name rows.
template <class T>
void sum_by_entry(const Array& incoming, const Array& index, const Array& table) {
  const View<const T, 2> dy(incoming);
  const View<const int64_t, 2> rows(index);
  const View<Real<T>, 2> sums(table);
  const auto width = static_cast<uint32_t>(dy.size(1));
  sum_rows<Sum<T>>(
      sums.size(0) * width, dy.size(0),
      [=] TAPEGRAD_HD(uint32_t entry, int64_t j) {
        return rows(j, entry % width) == entry / width ? Sum<T>(dy(j, entry % width)) : 0;
      },
      [=] TAPEGRAD_HD(uint32_t entry, Sum<T> sum) {
        put(sums(entry / width, entry % width), sum, true);
      });
}

bool table_gradient(const Array& dy, const Array& index, const int& dim, const Array& sums) {
  if (sums.dim() != 2 || sums.numel() > most_entries) return false;
  with_float("gather_backward", dy.dtype(), [&]<class T>() {
    sum_by_entry<T>(dy.transpose(0, dim), index.expand(dy.shape()).transpose(0, dim),
                    sums.transpose(0, dim));
  });
  return true;
}

const bool table_gradient_filled = slots::gather_backward.set_tuned(cuda, table_gradient);

}  // namespace
}  // namespace tapegrad::kernels
