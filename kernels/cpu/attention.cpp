#include "kernels/slots/attention.h"

#include <optional>

#include "kernels/cpu/gemm/gemm.h"
#include "kernels/cpu/gemm/matrix.h"
#include "kernels/cpu/scratch.h"
#include "tapegrad/kernels/copy.h"
#include "tapegrad/kernels/sum.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/cpu/attention.cpp"
#include "kernels/cpu/tuned.h"

HWY_BEFORE_NAMESPACE();
namespace tapegrad::kernels::HWY_NAMESPACE {

#include "kernels/cpu/gemm/pack.inc"

#include "kernels/cpu/math.inc"

namespace {

#include "kernels/cpu/attention_heads.inc"

/// Scores exist for this many queries at a time, so memory grows with the keys alone.
constexpr int64_t block = 2 * gemm_row_multiple;

/// What the forward and the backward share: the scores of a block of queries, and who takes which.
class Scores {
 public:
  explicit Scores(const AttentionInputs& in)
      : heads(in.query.size(0) * in.query.size(1)),
        queries(in.query.size(2)),
        keys(in.key.size(2)),
        scale(1 / std::sqrt(static_cast<float>(in.query.size(3)))),
        threads(worthwhile_threads(heads * ceil_div(queries, block), block * keys * 8)),
        shares(heads % threads == 0 || heads / threads >= 4
                   ? 1
                   : std::min<int64_t>(threads, ceil_div(queries, block))),
        query(as_factor(in.query)),
        in_(in),
        weights_(threads, block, keys),
        keys_transposed_(right_factors(in.key.transpose(2, 3))) {}

  RightFactors right_factors(const Array& x) const { return {x, threads, shares > 1}; }

  template <class Visit>
  void for_heads(const Visit& visit) const {
    for_tasks(heads * shares, threads, [&](int64_t task, int64_t thread) {
      const int64_t share = task % shares;
      visit(Task{task / shares, share, part_of(queries, shares, share, block), thread});
    });
  }

  /// Calls visit(rows, scores) for each block of a task's queries. The scores are unscaled, with
  /// minus infinity for hidden keys and up to the end of the last vector.
  template <class Visit>
  void for_scores(const Task& task, const Visit& visit) const {
    const Matrix right = keys_transposed_.of(task);
    for_blocks(task.queries, block, Split::row_unit, [&](Range rows) {
      const Matrix scores = weights_.of(task.thread, rows.size());
      multiply(head_of(query, task.head).part(rows), right, scores);
      for (int64_t j = 0; j < rows.size(); ++j) hide(task.head, rows.begin + j, scores.row(j));
      visit(rows, scores);
    });
  }

  int64_t heads;
  int64_t queries;
  int64_t keys;
  float scale;
  int threads;
  int64_t shares;
  Array query;

 private:
  void hide(int64_t head, int64_t i, float* row) const {
    std::fill(row + (in_.is_causal ? std::min(i + 1, keys) : keys), row + round_up(keys, lanes),
              -INFINITY);
    if (!in_.mask) return;
    const Shape& strides = in_.mask.strides();
    const uint8_t* visible = in_.mask.data<uint8_t>() + (head / in_.mask.size(1) * strides[0]) +
                             (head % in_.mask.size(1) * strides[1]) + (i * strides[2]);
    for (int64_t j = 0; j < keys; ++j) {
      if (visible[j * strides[3]] == 0) row[j] = -INFINITY;
    }
  }

  const AttentionInputs& in_;
  Room weights_;
  RightFactors keys_transposed_;
};

/// exp(scale score - shift)
TAPEGRAD_INLINE Pack weight_of(Pack score, float scale, float shift) {
  return decay(fma(score, Pack(scale), Pack(-shift)));
}

/// Replaces a block of scores with weights that are not yet divided by their `sums`.
void exponentiate(const Matrix scores, float scale, float* sums, float* log_sums,
                  const NextHead& next, int64_t first) {
  for (int64_t i = 0; i < scores.rows; ++i) {
    auto largest = Pack(std::numeric_limits<float>::lowest()).raw;
    for (int64_t j = 0; j < scores.columns; j += lanes) {
      largest = hn::Max(largest, load(scores.row(i) + j).raw);
    }
    log_sums[i] = hn::GetLane(hn::MaxOfLanes(Tag(), largest)) * scale;
  }
  for (int64_t i = 0; i < scores.rows; ++i) {
    next.fetch(first + i);
    const float shift = log_sums[i];
    Pack sum(0);
    for (int64_t j = 0; j < scores.columns; j += lanes) {
      const Pack weight = weight_of(load(scores.row(i) + j), scale, shift);
      store(weight, scores.row(i) + j);
      sum += weight;
    }
    sums[i] = total(sum);
  }
  for_packs(scores.rows, [&](int64_t i, auto count) TAPEGRAD_INLINED {
    const Pack sum = load(sums + i, count);
    store(select(sum == Pack(0), Pack(0), load(log_sums + i, count) + log(sum)), log_sums + i,
          count);
  });
}

bool attention(const Array& /*query*/, const AttentionInputs& in, const AttentionResult& result) {
  const Scores scores(in);
  const RightFactors values = scores.right_factors(in.value);
  const Array y = result.y.stride(3) == 1 ? result.y : Array::empty(result.y.shape());
  scores.for_heads([&](const Task& task) {
    const Matrix value = values.of(task);
    const NextHead next(task, {&in.query, &in.key, &in.value, &y});
    scores.for_scores(task, [&](Range rows, const Matrix& weights) {
      std::array<float, block> sums{};
      exponentiate(weights, scores.scale, sums.data(),
                   result.log_sum.data<float>() + (task.head * scores.queries) + rows.begin, next,
                   rows.begin);
      const Matrix out = head_of(y, task.head).part(rows);
      multiply(weights, value, out);
      for (int64_t i = 0; i < out.rows; ++i) {
        const Pack factor(sums[i] == 0 ? 0 : 1 / sums[i]);
        for_packs(out.columns, [&](int64_t j, auto count) TAPEGRAD_INLINED {
          store(load(out.row(i) + j, count) * factor, out.row(i) + j, count);
        });
      }
    });
  });
  if (y.storage() != result.y.storage()) copy(y, result.y);
  return true;
}

/// Replaces a block of scores with their weights, and the weights' gradient with the scores'.
void softmax_backward(const Matrix scores, const Matrix gradient, float scale,
                      const float* log_sums, const NextHead& next, int64_t first) {
  for (int64_t i = 0; i < scores.rows; ++i) {
    float* p = scores.row(i);
    float* dp = gradient.row(i);
    next.fetch(first + i);
    const float shift = log_sums[i];
    Pack products(0);
    for_packs(scores.columns, [&](int64_t j, auto count) TAPEGRAD_INLINED {
      const Pack weight = weight_of(load(p + j), scale, shift);
      store(weight, p + j);
      products = fma(weight, load(dp + j, count), products);
    });
    const Pack average(total(products));
    for_packs(scores.columns, [&](int64_t j, auto count) TAPEGRAD_INLINED {
      store(load(p + j) * (load(dp + j, count) - average) * Pack(scale), dp + j);
    });
  }
}

bool attention_backward(const Array& incoming, const AttentionInputs& in,
                        const AttentionResult& result, const AttentionGradients& gradients) {
  const Scores scores(in);
  const int threads = scores.threads;
  const Array dy = as_factor(incoming);
  const Array log_sums = contiguous(result.log_sum);
  const RightFactors keys = scores.right_factors(in.key);
  const RightFactors values_transposed = scores.right_factors(in.value.transpose(2, 3));
  const Room queries(threads, block, in.query.size(3));
  const Room dys(threads, block, dy.size(3));
  const Room dscores(threads, block, scores.keys);
  const Destination dquery(gradients.query, 1, 0);
  const Destination dkey(gradients.key, scores.shares, threads);
  const Destination dvalue(gradients.value, scores.shares, threads);
  scores.for_heads([&](const Task& task) {
    const Matrix key = keys.of(task);
    const Matrix value = values_transposed.of(task);
    const NextHead next(task, {&in.query, &in.key, &in.value, &dy, &gradients.query.array,
                               &gradients.key.array, &gradients.value.array});
    scores.for_scores(task, [&](Range rows, const Matrix& weights) {
      const Matrix dy_rows = dys.hold(task.thread, head_of(dy, task.head).part(rows));
      const Matrix gradient = dscores.of(task.thread, rows.size());
      multiply(dy_rows, value, gradient);
      softmax_backward(weights, gradient, scores.scale,
                       log_sums.data<float>() + (task.head * scores.queries) + rows.begin, next,
                       rows.begin);
      const bool is_first = rows.begin == task.queries.begin;
      if (gradients.value) dvalue.put(task, 0, weights.transposed(), dy_rows, is_first);
      if (gradients.key) {
        const Matrix query = queries.hold(task.thread, head_of(scores.query, task.head).part(rows));
        dkey.put(task, 0, gradient.transposed(), query, is_first);
      }
      if (gradients.query) dquery.put(task, rows.begin, gradient, key, true);
    });
    dkey.finish(task);
    dvalue.finish(task);
  });
  for (const Destination* gradient : {&dquery, &dkey, &dvalue}) gradient->finish();
  return true;
}

}  // namespace
}  // namespace tapegrad::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace tapegrad::kernels {
TAPEGRAD_TUNED(attention);
TAPEGRAD_TUNED(attention_backward);
}  // namespace tapegrad::kernels
#endif
