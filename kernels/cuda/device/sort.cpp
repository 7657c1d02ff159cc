// A merge sort with a thread for each element, which finds its place by a search in the other run.

#include "kernels/slots/sort.h"

#include <utility>

#include "kernels/portable/portable.h"
#include "tapegrad/kernels/copy.h"

namespace tapegrad::kernels {
namespace {

/// Merges each two sorted runs of `width` positions, which is a power of 2.
void merge_runs(const Array& keys, const Array& runs, int64_t width, const Array& merged) {
  const auto* key = keys.data<const int64_t>();
  const auto* in = runs.data<const int64_t>();
  auto* out = merged.data<int64_t>();
  const int64_t n = keys.size(1);
  for_each(keys.numel(), 32, [=] TAPEGRAD_HD(int64_t i) {
    const int64_t j = i % n;
    const int64_t row = i - j;
    const int64_t own = key[row + in[i]];
    const bool is_second = (j & width) != 0;
    const int64_t other = std::min((j & -width) ^ width, n);
    int64_t low = other;
    int64_t high = std::min(other + width, n);
    while (low < high) {
      const int64_t middle = (low + high) / 2;
      const int64_t rival = key[row + in[row + middle]];
      if (rival < own || (rival == own && is_second)) {
        low = middle + 1;
      } else {
        high = middle;
      }
    }
    out[row + (j & ~width) + (low - other)] = in[i];
  });
}

void sort_rows(const Array& keys, const Array& positions) {
  const int64_t n = keys.size(1);
  Array runs = Array::empty_like(keys);
  Array merged = Array::empty_like(keys);
  auto* first = runs.data<int64_t>();
  for_each(keys.numel(), 1, [=] TAPEGRAD_HD(int64_t i) { first[i] = i % n; });
  for (int64_t width = 1; width < n; width *= 2) {
    merge_runs(keys, runs, width, merged);
    std::swap(runs, merged);
  }
  kernels::copy(runs.narrow(1, 0, positions.size(1)), positions);
}

const bool sort_rows_filled = slots::sort_rows.set_plain(cuda, sort_rows);

}  // namespace
}  // namespace tapegrad::kernels
