#include "tapegrad/kernels/sort.h"

#include <algorithm>
#include <utility>
#include <vector>

#include "core/parallel.h"
#include "kernels/dims.h"
#include "kernels/slots/sort.h"

namespace tapegrad::kernels {

TAPEGRAD_SLOT(sort_keys);
TAPEGRAD_SLOT(sort_rows);

namespace {

void sort_rows_on_host(const Array& keys, const Array& positions) {
  const int64_t n = keys.size(1);
  const int64_t k = positions.size(1);
  parallel_for(keys.size(0), 16 * n, [&](int64_t begin, int64_t end) {
    std::vector<std::pair<int64_t, int64_t>> entries(n);
    for (int64_t row = begin; row < end; ++row) {
      const int64_t* in = keys.data<int64_t>() + (row * n);
      for (int64_t j = 0; j < n; ++j) entries[j] = {in[j], j};
      // A heap of the best so far pays only while few entries get into it.
      if (k < n / 8) {
        std::partial_sort(entries.begin(), entries.begin() + k, entries.end());
      } else {
        std::sort(entries.begin(), entries.end());
      }
      int64_t* out = positions.data<int64_t>() + (row * k);
      for (int64_t j = 0; j < k; ++j) out[j] = entries[j].second;
    }
  });
}

const bool sort_rows_filled = slots::sort_rows.set_plain(cpu, sort_rows_on_host);

}  // namespace

Array argsort(const Array& x, const Ordering& ordering) {
  const Check check(ordering.name);
  check.present("x", x);
  const int dim = check.dim(ordering.dim, x);
  const int64_t n = x.size(dim);
  const int64_t k = ordering.k.value_or(n);
  check.that(k >= 0 && k <= n,
             "k must be from 0 to the {} entries of dimension {} of x {}, but is {}", n, dim, x, k);
  const Array rows = x.transpose(dim, -1);
  const Array positions = Array::empty(with_size(rows.shape(), x.dim() - 1, k), int64, x.device());
  if (positions.numel() > 0) {
    const Array keys = Array::empty(rows.shape(), int64, x.device());
    slots::sort_keys(rows, ordering.descending, keys);
    slots::sort_rows(keys.view({x.numel() / n, n}), positions.view({x.numel() / n, k}));
  }
  return positions.transpose(dim, -1);
}

}  // namespace tapegrad::kernels
