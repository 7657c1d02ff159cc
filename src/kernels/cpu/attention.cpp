#include "kernels/slots/attention.h"

#include "kernels/cpu/gemm.h"
#include "kernels/cpu/scratch.h"
#include "kernels/cpu/split.h"
#include "tapegrad/kernels/copy.h"
#include "tapegrad/kernels/sum.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/cpu/attention.cpp"
#include "kernels/cpu/tuned.h"

HWY_BEFORE_NAMESPACE();
namespace tapegrad::kernels::HWY_NAMESPACE {

#include "kernels/cpu/pack.inc"

#include "kernels/cpu/math.inc"

namespace {

#include "kernels/cpu/transpose.inc"

/// Scores exist for this many queries at a time, so memory grows with the keys alone.
constexpr int64_t block = 2 * gemm_row_multiple;

/// One of the strides is 1, as in a StridedFactor.
struct Matrix {
  float* row(int64_t i) const { return data + (i * row_stride); }
  Matrix part(Range own) const {
    return {row(own.begin), own.size(), columns, row_stride, column_stride};
  }
  Matrix transposed() const { return {data, columns, rows, column_stride, row_stride}; }

  float* data;
  int64_t rows;
  int64_t columns;
  int64_t row_stride;
  int64_t column_stride = 1;
};

/// One head of an array (B, H, rows, columns).
Matrix head_of(const Array& x, int64_t head) {
  const auto& [shape, strides, dtype, device] = x.layout();
  return {x.data<float>() + (head / shape[1] * strides[0]) + (head % shape[1] * strides[1]),
          shape[2], shape[3], strides[2], strides[3]};
}

void multiply(const Matrix& a, const Matrix& b, const Matrix& c, bool add = false) {
  gemm(StridedFactor{a.data, a.row_stride, a.column_stride}, {.rows = a.rows,
                                                              .columns = b.columns,
                                                              .depth = a.columns,
                                                              .b = b.data,
                                                              .b_stride = b.row_stride,
                                                              .c = c.data,
                                                              .c_stride = c.row_stride,
                                                              .add = add});
}

/// Both have contiguous rows.
void put_rows(const Matrix from, const Matrix to, bool add) {
  for (int64_t i = 0; i < from.rows; ++i) {
    for_packs(from.columns, [&](int64_t j, auto count) TAPEGRAD_INLINED {
      prefetch(from.row(i) + j, 16 * from.row_stride);
      put(load(from.row(i) + j, count), to.row(i) + j, count, add);
    });
  }
}

/// Room for one matrix on each thread. Heads are mostly cut from wider rows, and products over them
/// are faster on such a copy.
class Room {
 public:
  Room(int threads, int64_t rows, int64_t columns)
      : columns_(columns), stride_(spacious_stride(columns)), scratch_(threads, rows * stride_) {}

  Matrix of(int64_t thread, int64_t rows) const {
    return {scratch_[thread], rows, columns_, stride_};
  }

  Matrix hold(int64_t thread, const Matrix& x) const {
    const Matrix own = of(thread, x.rows);
    if (x.column_stride == 1 || x.columns == 1) {
      put_rows(x, own, false);
    } else {
      transpose(x.data, x.column_stride, x.columns, x.rows, own.data, own.row_stride);
    }
    return own;
  }

 private:
  int64_t columns_;
  int64_t stride_;
  Scratch scratch_;
};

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
        key(as_factor(in.key)),
        value(as_factor(in.value)),
        in_(in),
        weights_(threads, block, keys),
        keys_transposed_(threads, key.size(3), keys) {}

  struct Task {
    int64_t head;
    /// A head's queries are shared only if there are too few heads.
    int64_t share;
    Range queries;
    int64_t thread;
  };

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
    const Matrix right = keys_transposed_.hold(task.thread, head_of(key, task.head).transposed());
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
  Array key;
  Array value;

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
  Room keys_transposed_;
};

/// exp(scale score - shift)
TAPEGRAD_INLINE Pack weight_of(Pack score, float scale, float shift) {
  const Pack power = fma(score, Pack(scale), Pack(-shift));
  return select(power < Pack(-87), Pack(0), bounded_exp(power));
}

/// Replaces a block of scores with weights that are not yet divided by their `sums`.
void exponentiate(const Matrix scores, float scale, float* sums, float* log_sums) {
  for (int64_t i = 0; i < scores.rows; ++i) {
    auto largest = Pack(std::numeric_limits<float>::lowest()).raw;
    for (int64_t j = 0; j < scores.columns; j += lanes) {
      largest = hn::Max(largest, load(scores.row(i) + j).raw);
    }
    log_sums[i] = hn::GetLane(hn::MaxOfLanes(Tag(), largest)) * scale;
  }
  for (int64_t i = 0; i < scores.rows; ++i) {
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
  const Room values(scores.threads, scores.keys, in.value.size(3));
  const Array y = result.y.stride(3) == 1 ? result.y : Array::empty(result.y.shape());
  scores.for_heads([&](const Scores::Task& task) {
    const Matrix value = values.hold(task.thread, head_of(scores.value, task.head));
    scores.for_scores(task, [&](Range rows, const Matrix& weights) {
      std::array<float, block> sums{};
      exponentiate(weights, scores.scale, sums.data(),
                   result.log_sum.data<float>() + (task.head * scores.queries) + rows.begin);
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
                      const float* log_sums) {
  for (int64_t i = 0; i < scores.rows; ++i) {
    float* p = scores.row(i);
    float* dp = gradient.row(i);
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

/// Where tasks put a gradient: into the target, or into an array for each share of the queries.
class Destination {
 public:
  Destination(const Gradient& target, int64_t shares) : target_(target) {
    if (!target) return;
    Shape shape = target.array.shape();
    shape.insert(0, shares);
    const bool in_place = shares == 1 && target.array.stride(3) == 1;
    parts_ = in_place ? target.array.unsqueeze(0) : Array::empty(shape);
    add = in_place && target.add;
  }

  explicit operator bool() const { return parts_.defined(); }
  Matrix of(int64_t share, int64_t head) const { return head_of(parts_.select(0, share), head); }

  void finish() const {
    if (parts_.storage() != target_.array.storage()) sum_to(parts_, target_);
  }

  bool add = false;

 private:
  const Gradient& target_;
  Array parts_;
};

bool attention_backward(const Array& incoming, const AttentionInputs& in,
                        const AttentionResult& result, const AttentionGradients& gradients) {
  const Scores scores(in);
  const int threads = scores.threads;
  const int64_t width = in.key.size(3);
  const int64_t value_width = in.value.size(3);
  const Array dy = as_factor(incoming);
  const Array log_sums = contiguous(result.log_sum);
  const Room queries(threads, block, width);
  const Room keys(threads, scores.keys, width);
  const Room values_transposed(threads, value_width, scores.keys);
  const Room dys(threads, block, value_width);
  const Room dscores(threads, block, scores.keys);
  const Room dkeys(threads, scores.keys, width);
  const Room dvalues(threads, scores.keys, value_width);
  const Destination dquery(gradients.query, 1);
  const Destination dkey(gradients.key, scores.shares);
  const Destination dvalue(gradients.value, scores.shares);
  scores.for_heads([&](const Scores::Task& task) {
    const int64_t head = task.head;
    const int64_t thread = task.thread;
    const Matrix key = keys.hold(thread, head_of(scores.key, head));
    const Matrix value = values_transposed.hold(thread, head_of(scores.value, head).transposed());
    const Matrix key_sums = dkeys.of(thread, scores.keys);
    const Matrix value_sums = dvalues.of(thread, scores.keys);
    scores.for_scores(task, [&](Range rows, const Matrix& weights) {
      const Matrix dy_rows = dys.hold(thread, head_of(dy, head).part(rows));
      const Matrix gradient = dscores.of(thread, rows.size());
      multiply(dy_rows, value, gradient);
      softmax_backward(weights, gradient, scores.scale,
                       log_sums.data<float>() + (head * scores.queries) + rows.begin);
      const bool add = rows.begin > task.queries.begin;
      if (dvalue) multiply(weights.transposed(), dy_rows, value_sums, add);
      if (dkey) {
        const Matrix query = queries.hold(thread, head_of(scores.query, head).part(rows));
        multiply(gradient.transposed(), query, key_sums, add);
      }
      if (dquery) multiply(gradient, key, dquery.of(0, head).part(rows), dquery.add);
    });
    if (dkey) put_rows(key_sums, dkey.of(task.share, head), dkey.add);
    if (dvalue) put_rows(value_sums, dvalue.of(task.share, head), dvalue.add);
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
