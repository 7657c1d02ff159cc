#include "kernels/slots/attention.h"

#include <limits>

#include "kernels/portable/portable.h"
#include "kernels/slots/matmul.h"
#include "tapegrad/kernels/copy.h"

namespace tapegrad::kernels {
namespace {

template <class R>
constexpr R hidden = -std::numeric_limits<R>::infinity();

/// a times b, contiguous and in full precision.
Array product(const Array& a, const Array& b) {
  Array c = Array::empty({a.size(0), a.size(1), a.size(2), b.size(3)}, full_precision(a.dtype()),
                         a.device());
  multiply(a, b, c);
  return c;
}

/// The scaled scores, which are minus infinity where a query may not look.
template <class R>
Array scores(const AttentionInputs& in) {
  Array result = product(in.query, in.key.transpose(2, 3));
  const View<R, 4> score(result);
  const View<const uint8_t, 4> mask(in.mask);
  const R scale = 1 / std::sqrt(static_cast<R>(in.query.size(3)));
  const bool is_causal = in.is_causal;
  for_each(result.numel(), 16, [=] TAPEGRAD_HD(int64_t i) {
    const int64_t row = i / score.size(3);
    const int64_t head = row / score.size(2);
    const std::array<int64_t, 4> at = {head / score.size(1), head % score.size(1),
                                       row % score.size(2), i % score.size(3)};
    const bool visible = (!mask || mask[at] != 0) && (!is_causal || at[3] <= at[2]);
    score[at] = visible ? score[at] * scale : hidden<R>;
  });
  return result;
}

template <class R>
void to_probabilities(const Array& scores, const Array& log_sums) {
  R* score = scores.data<R>();
  const R* log_sum = log_sums.data<const R>();
  const int64_t keys = scores.size(3);
  for_each(scores.numel(), 16, [=] TAPEGRAD_HD(int64_t i) {
    score[i] = score[i] == hidden<R> ? 0 : std::exp(score[i] - log_sum[i / keys]);
  });
}

template <class T>
void attention(const Array& query, const AttentionInputs& in, const AttentionResult& result) {
  using R = Real<T>;
  const Array weights = scores<R>(in);
  const R* score = weights.data<const R>();
  R* log_sum = result.log_sum.data<R>();
  const int64_t rows = result.log_sum.numel();
  const int64_t keys = weights.size(3);
  reduce_rows(
      rows, keys, std::numeric_limits<R>::lowest(),
      [=] TAPEGRAD_HD(int64_t row, int64_t j) { return score[(row * keys) + j]; },
      [] TAPEGRAD_HD(R a, R b) { return a > b ? a : b; },
      [=] TAPEGRAD_HD(int64_t row, R largest) { log_sum[row] = largest; });
  sum_rows<Sum<T>>(
      rows, keys,
      [=] TAPEGRAD_HD(int64_t row, int64_t j) {
        return std::exp(score[(row * keys) + j] - log_sum[row]);
      },
      [=] TAPEGRAD_HD(int64_t row, Sum<T> sum) { put(log_sum[row], std::log(sum), true); });
  to_probabilities<R>(weights, result.log_sum);
  multiply(to(weights, query.dtype()), in.value, result.y);
}

template <class T>
void attention_backward(const Array& dy, const AttentionInputs& in, const AttentionResult& result,
                        const AttentionGradients& gradients) {
  using R = Real<T>;
  const Array weights = scores<R>(in);
  to_probabilities<R>(weights, contiguous(result.log_sum));
  multiply(to(weights, dy.dtype()).transpose(2, 3), dy, gradients.value);

  const Array dweights = product(dy, in.value.transpose(2, 3));
  const Array averages = Array::empty_like(result.log_sum);
  const R* p = weights.data<const R>();
  R* dp = dweights.data<R>();
  R* average = averages.data<R>();
  const int64_t keys = weights.size(3);
  const R scale = 1 / std::sqrt(static_cast<R>(in.query.size(3)));
  sum_rows<Sum<T>>(
      averages.numel(), keys,
      [=]
      TAPEGRAD_HD(int64_t row, int64_t j) { return p[(row * keys) + j] * dp[(row * keys) + j]; },
      [=] TAPEGRAD_HD(int64_t row, Sum<T> sum) { put(average[row], sum, false); });
  for_each(weights.numel(), 8,
           [=] TAPEGRAD_HD(int64_t i) { dp[i] = p[i] * (dp[i] - average[i / keys]) * scale; });
  const Array dscores = to(dweights, dy.dtype());
  multiply(dscores, in.key, gradients.query);
  multiply(dscores.transpose(2, 3), in.query, gradients.key);
}

TAPEGRAD_PORTABLE(attention);
TAPEGRAD_PORTABLE(attention_backward);

}  // namespace
}  // namespace tapegrad::kernels
