#include "kernels/slots/reduce.h"

#include <limits>

#include "kernels/portable/rows.h"

namespace tapegrad::kernels {
namespace {

template <class R>
struct Candidate {
  R value = -std::numeric_limits<R>::infinity();
  int64_t position = INT64_MAX;
};

struct Larger {
  template <class R>
  TAPEGRAD_HD Candidate<R> operator()(const Candidate<R>& a, const Candidate<R>& b) const {
    if (std::isnan(a.value) != std::isnan(b.value)) return std::isnan(a.value) ? a : b;
    if (a.value > b.value) return a;
    return b.value > a.value || b.position < a.position ? b : a;
  }
};

template <class T>
void find_max(const Array& x, const Array& values, const Array& positions) {
  using Best = Candidate<Real<T>>;
  const Rows rows(values, x);
  const T* in = x.data<const T>();
  T* largest = values.data<T>();
  auto* found = data_or_null<int64_t>(positions);
  reduce_rows(
      RowCount(rows.starts), rows.length(), Best{},
      [=] TAPEGRAD_HD(int64_t row, int64_t j) { return Best{in[rows(row, j)[1]], j}; }, Larger{},
      [=] TAPEGRAD_HD(int64_t row, Best best) {
        largest[row] = best.value;
        if (found != nullptr) found[row] = best.position;
      });
}

template <class T>
void cumsum(const Array& x, int dim, bool from_the_end, const Gradient& out) {
  const Rows rows(first_entry(x, dim), x, out.array);
  const T* in = x.data<const T>();
  T* sums = out.array.data<T>();
  const int64_t first = from_the_end ? rows.length() - 1 : 0;
  const int64_t step = from_the_end ? -1 : 1;
  const bool add = out.add;
  scan_rows<Sum<T>>(
      RowCount(rows.starts), rows.length(),
      [=] TAPEGRAD_HD(int64_t row, int64_t j) { return in[rows(row, first + (j * step))[1]]; },
      [=] TAPEGRAD_HD(int64_t row, int64_t j, Sum<T> sum) {
        put(sums[rows(row, first + (j * step))[2]], sum, add);
      });
}

template <class T>
void softmax(const Array& x, int dim, bool logarithm, const Array& y) {
  using R = Real<T>;
  const Array maxima = Array::empty(with_size(x.shape(), dim, 1), x.dtype(), this_device);
  const Array totals = statistics<T>(maxima.shape());
  find_max<T>(x, maxima, {});

  const Rows rows(totals, x);
  const T* in = x.data<const T>();
  const T* largest = maxima.data<const T>();
  R* total = totals.data<R>();
  T* out = y.data<T>();
  sum_rows<Sum<T>>(
      RowCount(rows.starts), rows.length(),
      [=] TAPEGRAD_HD(int64_t row, int64_t j) {
        return std::exp(R(in[rows(row, j)[1]]) - R(largest[row]));
      },
      [=] TAPEGRAD_HD(int64_t row, Sum<T> sum) {
        put(total[row], logarithm ? std::log(sum) : sum, false);
      });
  for_each(Loop(y, x, totals), [=] TAPEGRAD_HD(const Offsets& at) {
    const R shifted = R(in[at[1]]) - R(largest[at[2]]);
    out[at[0]] = logarithm ? shifted - total[at[2]] : std::exp(shifted) / total[at[2]];
  });
}

template <class T>
void softmax_backward(const Array& y, const Array& dy, int dim, bool logarithm,
                      const Gradient& dx) {
  using R = Real<T>;
  const Array totals = statistics<T>(with_size(y.shape(), dim, 1));
  const Rows rows(totals, y, dy);
  const T* result = y.data<const T>();
  const T* in = dy.data<const T>();
  R* total = totals.data<R>();
  T* out = dx.array.data<T>();
  const bool add = dx.add;
  sum_rows<Sum<T>>(
      RowCount(rows.starts), rows.length(),
      [=] TAPEGRAD_HD(int64_t row, int64_t j) {
        const Offsets at = rows(row, j);
        return R(in[at[2]]) * (logarithm ? R(1) : R(result[at[1]]));
      },
      [=] TAPEGRAD_HD(int64_t row, Sum<T> sum) { put(total[row], sum, false); });
  for_each(Loop(dx.array, y, dy, totals), [=] TAPEGRAD_HD(const Offsets& at) {
    const R value = result[at[1]];
    const R slope = in[at[2]];
    const R sum = total[at[3]];
    put(out[at[0]], logarithm ? slope - (std::exp(value) * sum) : value * (slope - sum), add);
  });
}

TAPEGRAD_PORTABLE(find_max);
TAPEGRAD_PORTABLE(cumsum);
TAPEGRAD_PORTABLE(softmax);
TAPEGRAD_PORTABLE(softmax_backward);

}  // namespace
}  // namespace tapegrad::kernels
