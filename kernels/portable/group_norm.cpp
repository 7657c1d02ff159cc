#include "kernels/slots/group_norm.h"

#include "kernels/portable/functions.h"
#include "kernels/portable/portable.h"

namespace tapegrad::kernels {
namespace {

/// A Normalization as a kernel sees it.
template <class R>
struct Normalizer {
  Normalizer(const Normalization& norm, int64_t channels)
      : mean(norm.moments.mean),
        rstd(norm.moments.rstd),
        weights(norm.weight),
        biases(norm.bias),
        width(channels / mean.size(1)),
        silu(norm.silu) {}

  TAPEGRAD_HD R standardized(int64_t n, int64_t c, R x) const {
    return (x - mean(n, c / width)) * rstd(n, c / width);
  }

  TAPEGRAD_HD R weight(int64_t n, int64_t c) const { return weights ? weights(n, c) : 1; }

  /// The result, and its derivative by the value before the activation.
  TAPEGRAD_HD scalar::Evaluated<R> finish(int64_t n, int64_t c, R standard) const {
    const R z = (standard * weight(n, c)) + (biases ? biases(n, c) : 0);
    return silu ? scalar::silu(z) : scalar::Evaluated<R>{z, 1};
  }

  View<const R, 2> mean;
  View<const R, 2> rstd;
  View<const R, 2> weights;
  View<const R, 2> biases;
  int64_t width;
  bool silu;
};

/// Puts value(n, c, s) into each element of `out`. One call takes a few pixels of one channel and
/// reads all before it writes any, so a GPU fetches their coefficients once and their values
/// together.
template <class T, class Value>
void map_pixels(const Gradient& out, const Value& value) {
  constexpr int run = 8;
  const View<T, 3> y(out.array);
  const int64_t runs = ceil_div(y.size(2), run);
  const bool add = out.add;
  for_each(y.size(0) * runs * y.size(1), 32 * run, [=] TAPEGRAD_HD(int64_t i) {
    const int64_t n = i / y.size(1) / runs;
    const int64_t c = i % y.size(1);
    const int64_t first = i / y.size(1) % runs * run;
    std::array<Real<T>, run> values{};
    for (int k = 0; k < run; ++k) values[k] = value(n, c, std::min(first + k, y.size(2) - 1));
    for (int k = 0; k < run; ++k) {
      if (first + k < y.size(2)) put(y(n, c, first + k), values[k], add);
    }
  });
}

/// Two passes, because the mean of the squares cancels when the mean is large.
template <class T>
void group_moments(const Array& input, double eps, const Moments& moments) {
  using R = Real<T>;
  const View<const T, 3> x(input);
  R* mean = moments.mean.data<R>();
  R* rstd = moments.rstd.data<R>();
  const int64_t groups = moments.mean.size(1);
  const int64_t width = x.size(1) / groups;
  const int64_t count = width * x.size(2);
  const RowCount rows(x.size(0) * groups, true);
  sum_rows<Sum<T>>(
      rows, x.size(2),
      [=] TAPEGRAD_HD(int64_t row, int64_t s) {
        Sum<T> sum = 0;
        for (int64_t j = 0; j < width; ++j) sum += x(row / groups, (row % groups * width) + j, s);
        return sum;
      },
      [=] TAPEGRAD_HD(int64_t row, Sum<T> sum) { put(mean[row], sum / count, false); });
  sum_rows<Sum<T>>(
      rows, x.size(2),
      [=] TAPEGRAD_HD(int64_t row, int64_t s) {
        Sum<T> sum = 0;
        for (int64_t j = 0; j < width; ++j) {
          const R deviation = x(row / groups, (row % groups * width) + j, s) - mean[row];
          sum += deviation * deviation;
        }
        return sum;
      },
      [=] TAPEGRAD_HD(int64_t row, Sum<T> sum) {
        put(rstd[row], 1 / std::sqrt((sum / count) + eps), false);
      });
}

template <class T>
void group_normalize(const Array& input, const Normalization& normalization, const Array& output) {
  const View<const T, 3> x(input);
  const Normalizer<Real<T>> norm(normalization, x.size(1));
  map_pixels<T>(output, [=] TAPEGRAD_HD(int64_t n, int64_t c, int64_t s) {
    return norm.finish(n, c, norm.standardized(n, c, x(n, c, s))).value;
  });
}

template <class T>
void group_normalize_backward(const Array& input, const Normalization& normalization,
                              const Array& incoming, const Gradient& out,
                              const AffineGradients& affine) {
  using R = Real<T>;
  using Sums = SumPair<Sum<T>>;
  const View<const T, 3> x(input);
  const View<const T, 3> dy(incoming);
  const View<R, 2> dweight(affine.weight);
  const View<R, 2> dbias(affine.bias);
  const Normalizer<R> norm(normalization, x.size(1));
  const int64_t channels = x.size(1);
  sum_rows<Sums>(
      RowCount(x.size(0) * channels, true), x.size(2),
      [=] TAPEGRAD_HD(int64_t row, int64_t s) {
        const int64_t n = row / channels;
        const int64_t c = row % channels;
        const R standard = norm.standardized(n, c, x(n, c, s));
        const R dz = dy(n, c, s) * norm.finish(n, c, standard).by_a;
        return Sums{dz * standard, dz};
      },
      [=] TAPEGRAD_HD(int64_t row, Sums sums) {
        put(dweight(row / channels, row % channels), sums.first, false);
        put(dbias(row / channels, row % channels), sums.second, false);
      });
  if (!out) return;

  // What flows back through each group's deviation and mean.
  const int64_t groups = channels / norm.width;
  const Array shared = Array::empty({x.size(0), groups, 2}, dtype_of<R>, input.device());
  const View<R, 3> through(shared);
  const int64_t count = norm.width * x.size(2);
  sum_rows<Sums>(
      x.size(0) * groups, norm.width,
      [=] TAPEGRAD_HD(int64_t row, int64_t j) {
        const int64_t n = row / groups;
        const int64_t c = (row % groups * norm.width) + j;
        return Sums{norm.weight(n, c) * dweight(n, c), norm.weight(n, c) * dbias(n, c)};
      },
      [=] TAPEGRAD_HD(int64_t row, Sums sums) {
        put(through(row / groups, row % groups, 0), sums.first / count, false);
        put(through(row / groups, row % groups, 1), sums.second / count, false);
      });

  map_pixels<T>(out, [=] TAPEGRAD_HD(int64_t n, int64_t c, int64_t s) {
    const int64_t group = c / norm.width;
    const R standard = norm.standardized(n, c, x(n, c, s));
    const R direct = dy(n, c, s) * norm.finish(n, c, standard).by_a * norm.weight(n, c);
    const R indirect = (standard * through(n, group, 0)) + through(n, group, 1);
    return (direct - indirect) * norm.rstd(n, group);
  });
}

TAPEGRAD_PORTABLE(group_moments);
TAPEGRAD_PORTABLE(group_normalize);
TAPEGRAD_PORTABLE(group_normalize_backward);

}  // namespace
}  // namespace tapegrad::kernels
