#include "kernels/slots/norm.h"

#include "kernels/portable/rows.h"

namespace tapegrad::kernels {
namespace {

/// A Norm as the lambdas see it. `row` is an offset in the moments, and `at` one in the weight.
template <class R>
struct Scaling {
  explicit Scaling(const Norm& norm)
      : mean(data_or_null<R>(norm.moments.mean)),
        rstd(norm.moments.rstd.data<R>()),
        weight(data_or_null<R>(norm.weight)),
        bias(data_or_null<R>(norm.bias)) {}

  TAPEGRAD_HD R centred(R x, int64_t row) const { return mean != nullptr ? x - mean[row] : x; }
  TAPEGRAD_HD R unit(R x, int64_t row) const { return centred(x, row) * rstd[row]; }
  TAPEGRAD_HD R gain(int64_t at) const { return weight != nullptr ? weight[at] : R(1); }
  TAPEGRAD_HD R offset(int64_t at) const { return bias != nullptr ? bias[at] : R(0); }

  R* mean;
  R* rstd;
  const R* weight;
  const R* bias;
};

/// The mean comes first, in a pass of its own, so that the variance does not cancel.
template <class T>
void measure(const Array& x, const Norm& norm, const Array& variance) {
  using R = Real<T>;
  const Rows rows(norm.moments.rstd, x);
  const Scaling<R> scaling(norm);
  const T* in = x.data<const T>();
  R* variances = data_or_null<R>(variance);
  const auto count = static_cast<Sum<T>>(rows.length());
  const auto eps = static_cast<Sum<T>>(norm.eps);
  const bool by_length = norm.divisor == Divisor::length;
  if (norm.moments.mean) {
    sum_rows<Sum<T>>(
        RowCount(rows.starts), rows.length(),
        [=] TAPEGRAD_HD(int64_t row, int64_t j) { return in[rows(row, j)[1]]; },
        [=] TAPEGRAD_HD(int64_t row, Sum<T> sum) { put(scaling.mean[row], sum / count, false); });
  }
  sum_rows<Sum<T>>(
      RowCount(rows.starts), rows.length(),
      [=] TAPEGRAD_HD(int64_t row, int64_t j) {
        const Sum<T> distance = scaling.centred(in[rows(row, j)[1]], row);
        return distance * distance;
      },
      [=] TAPEGRAD_HD(int64_t row, Sum<T> sum) {
        const Sum<T> length = std::sqrt(sum) < eps ? eps : std::sqrt(sum);
        put(scaling.rstd[row], 1 / (by_length ? length : std::sqrt((sum / count) + eps)), false);
        if (variances != nullptr) put(variances[row], sum / count, false);
      });
}

template <class T>
void batch_norm(const Array& x, const Norm& norm, const Array& y, const Array& variance) {
  if (norm.divisor != Divisor::given) measure<T>(x, norm, variance);
  const Scaling<Real<T>> scaling(norm);
  const T* in = x.data<const T>();
  T* out = y.data<T>();
  for_each(Loop(y, x, norm.moments.rstd, norm.weight ? norm.weight : norm.bias),
           [=] TAPEGRAD_HD(const Offsets& at) {
             out[at[0]] =
                 (scaling.unit(in[at[1]], at[2]) * scaling.gain(at[3])) + scaling.offset(at[3]);
           });
}

template <class T>
void normalize(const Array& x, const Norm& norm, const Array& y) {
  batch_norm<T>(x, norm, y, {});
}

/// With g = dy times the norm's weight: the sums of g times the normalised x, and of g.
template <class T>
void sum_gradients(const Array& x, const Norm& norm, const Array& dy, const NormSums& sums) {
  using R = Real<T>;
  using Pair = SumPair<Sum<T>>;
  const Rows rows(sums.dweight, x, norm.moments.rstd, norm.weight);
  const Scaling<R> scaling(norm);
  const T* in = x.data<const T>();
  const T* slopes = dy.data<const T>();
  R* along = sums.dweight.data<R>();
  R* plain = sums.dbias.data<R>();
  sum_rows<Pair>(
      RowCount(rows.starts), rows.length(),
      [=] TAPEGRAD_HD(int64_t row, int64_t j) {
        const Offsets at = rows(row, j);
        const R slope = slopes[at[1]] * scaling.gain(at[3]);
        return Pair{slope * scaling.unit(in[at[1]], at[2]), slope};
      },
      [=] TAPEGRAD_HD(int64_t row, Pair sum) {
        put(along[row], sum.first, false);
        put(plain[row], sum.second, false);
      });
}

/// `sums` are those of each row, and lack the weight's factor unless `weighted`.
template <class T>
void input_gradient(const Array& x, const Norm& norm, const Array& dy, const NormSums& sums,
                    bool weighted, const Gradient& dx) {
  using R = Real<T>;
  const Scaling<R> scaling(norm);
  const T* in = x.data<const T>();
  const T* slopes = dy.data<const T>();
  const R* along = data_or_null<const R>(sums.dweight);
  const R* plain = data_or_null<const R>(sums.dbias);
  T* out = dx.array.data<T>();
  const Divisor divisor = norm.divisor;
  const R share = R(norm.moments.rstd.numel()) / R(x.numel());
  const auto largest_rstd = static_cast<R>(1 / static_cast<Sum<T>>(norm.eps));
  const bool add = dx.add;
  for_each(Loop(dx.array, x, norm.moments.rstd, norm.weight), [=] TAPEGRAD_HD(const Offsets& at) {
    const int64_t row = at[2];
    const R unit = scaling.unit(in[at[1]], row);
    R through_moments = 0;
    if (divisor == Divisor::deviation) through_moments = share * (plain[row] + (unit * along[row]));
    if (divisor == Divisor::root_mean_square) through_moments = share * unit * along[row];
    if (divisor == Divisor::length && scaling.rstd[row] < largest_rstd)
      through_moments = unit * along[row];
    const R gain = scaling.gain(at[3]);
    put(out[at[0]],
        scaling.rstd[row] * ((gain * slopes[at[1]]) - ((weighted ? 1 : gain) * through_moments)),
        add);
  });
}

template <class T>
void normalize_backward(const Array& x, const Norm& norm, const Array& dy, const Gradient& dx,
                        const NormSums& sums) {
  const Shape& rows = norm.moments.rstd.shape();
  if (sums.dweight) sum_gradients<T>(x, {.moments = norm.moments}, dy, sums);
  if (!dx || x.numel() == 0) return;
  if (norm.divisor == Divisor::given || (sums.dweight && sums.dweight.shape() == rows)) {
    input_gradient<T>(x, norm, dy, sums, false, dx);
  } else {
    const NormSums weighted{.dweight = statistics<T>(rows), .dbias = statistics<T>(rows)};
    sum_gradients<T>(x, norm, dy, weighted);
    input_gradient<T>(x, norm, dy, weighted, true, dx);
  }
}

template <class T>
void batch_norm_backward(const Array& x, const Norm& norm, const Array& dy, const Gradient& dx,
                         const NormSums& sums) {
  normalize_backward<T>(x, norm, dy, dx, sums);
}

TAPEGRAD_PORTABLE(normalize);
TAPEGRAD_PORTABLE(normalize_backward);
TAPEGRAD_PORTABLE(batch_norm);
TAPEGRAD_PORTABLE(batch_norm_backward);

}  // namespace
}  // namespace tapegrad::kernels
