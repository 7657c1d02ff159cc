#include "kernels/slots/snake.h"

#include "kernels/portable/rows.h"

namespace tapegrad::kernels {
namespace {

template <class T>
void snake(const Array& x, const Array& alpha, const Array& beta, const Array& y) {
  using R = Real<T>;
  const T* in = x.data<const T>();
  const R* a = alpha.data<const R>();
  const R* b = beta.data<const R>();
  T* out = y.data<T>();
  for_each(Loop(y, x, per_channel(alpha, x)), [=] TAPEGRAD_HD(const Offsets& at) {
    const R value = in[at[1]];
    const R sine = std::sin(a[at[2]] * value);
    out[at[0]] = value + (sine * sine / (b[at[2]] + R(slots::snake_guard)));
  });
}

template <class T>
void snake_backward(const Array& x, const Array& alpha, const Array& beta, const Array& dy,
                    const Gradient& dx, const Array& sums) {
  using R = Real<T>;
  using Pair = SumPair<Sum<T>>;
  const Rows channels(per_channel(alpha, x), x, dy);
  const T* in = x.data<const T>();
  const T* slopes = dy.data<const T>();
  const R* a = alpha.data<const R>();
  const R* b = beta.data<const R>();
  T* out = data_or_null<T>(dx.array);
  R* totals = data_or_null<R>(sums);
  const bool add = dx.add;
  const int64_t count = channels.count();
  if (dx) {
    for_each(Loop(dx.array, x, dy, per_channel(alpha, x)), [=] TAPEGRAD_HD(const Offsets& at) {
      const R gain = a[at[3]] / (b[at[3]] + R(slots::snake_guard));
      put(out[at[0]], slopes[at[2]] * (1 + (gain * std::sin(2 * a[at[3]] * in[at[1]]))), add);
    });
  }
  if (!sums) return;
  sum_rows<Pair>(
      RowCount(channels.starts), channels.length(),
      [=] TAPEGRAD_HD(int64_t c, int64_t j) {
        const Offsets at = channels(c, j);
        const R value = in[at[1]];
        const R sine = std::sin(a[c] * value);
        const R shared = slopes[at[2]] * sine;
        return Pair{shared * 2 * value * std::cos(a[c] * value), shared * sine};
      },
      [=] TAPEGRAD_HD(int64_t c, Pair sum) {
        const R divisor = b[c] + R(slots::snake_guard);
        put(totals[c], sum.first / divisor, false);
        put(totals[count + c], -sum.second / divisor / divisor, false);
      });
}

TAPEGRAD_PORTABLE(snake);
TAPEGRAD_PORTABLE(snake_backward);

}  // namespace
}  // namespace tapegrad::kernels
