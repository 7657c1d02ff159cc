#include "kernels/slots/attention.h"

#include "kernels/checks.h"
#include "tapegrad/kernels/copy.h"
#include "tapegrad/kernels/elementwise.h"

namespace tapegrad::kernels {

TAPEGRAD_SLOT(attention);
TAPEGRAD_SLOT(attention_backward);

namespace {

constexpr const char* op = "scaled_dot_product_attention";

Shape with_last(Shape shape, int64_t size) {
  shape[shape.size() - 1] = size;
  return shape;
}

Shape without_last(const Shape& shape) { return shape.slice(0, shape.size() - 1); }

/// Checks the inputs, and returns the result's shape.
Shape result_shape(const AttentionInputs& in) {
  const Check check(op);
  check.floats("query", in.query);
  const int rank = in.query.dim();
  check.that(rank >= 2 && in.query.size(-1) > 0, "query must be (..., L, E), but is {}", in.query);
  check.floats("key", in.key, rank);
  check.floats("value", in.value, rank);
  Shape keys = in.query.shape();
  keys[rank - 2] = in.key.size(-2);
  check.activation("key", in.key, keys, in.query);
  check.activation("value", in.value, with_last(keys, in.value.size(-1)), in.query);
  check.that(in.key.size(-2) > 0, "key {} must have at least one row", in.key);
  check.typed("mask", in.mask, uint8, in.query);
  const Shape scores = with_last(in.query.shape(), in.key.size(-2));
  check.that(!in.mask || broadcast_shape(op, in.mask.shape(), scores) == scores,
             "mask {} must broadcast to the scores {}", in.mask, scores);
  return with_last(in.query.shape(), in.value.size(-1));
}

/// The shape with two dimensions before its last `trailing` ones.
Shape by_head(const Shape& shape, int trailing = 2) {
  const int leading = shape.size() - trailing;
  Shape result = shape.slice(leading, shape.size());
  result.insert(0, leading > 0 ? shape[leading - 1] : 1);
  result.insert(0, shape.slice(0, std::max(leading - 1, 0)).numel());
  return result;
}

Array by_head(const Array& x, int trailing = 2) { return reshape(x, by_head(x.shape(), trailing)); }

AttentionInputs by_head(const AttentionInputs& in) {
  const Shape scores = with_last(in.query.shape(), in.key.size(-2));
  return {by_head(in.query), by_head(in.key), by_head(in.value),
          in.mask ? by_head(in.mask.expand(scores)) : in.mask, in.is_causal};
}

}  // namespace

AttentionResult attention(const AttentionInputs& inputs) {
  const Shape shape = result_shape(inputs);
  const Array& query = inputs.query;
  // In the query's order, so that heads which were split by a view can be joined by one.
  const Shape order = query.dim() <= 4 ? query.layout().order() : row_major(query.dim());
  AttentionResult result{
      .y = Array::empty(shape, order, query.dtype(), query.device()),
      .log_sum = Array::empty(without_last(shape), full_precision(query.dtype()), query.device())};
  if (result.y.numel() > 0) {
    const AttentionInputs heads = by_head(inputs);
    slots::attention(heads.query, heads, {by_head(result.y), by_head(result.log_sum, 1)});
  }
  return result;
}

void attention_backward(const AttentionInputs& inputs, const AttentionResult& result,
                        const Array& dy, const Gradient& dquery, const Gradient& dkey,
                        const Gradient& dvalue) {
  const Check check(op);
  const Shape shape = result_shape(inputs);
  check.incoming(dy, shape, inputs.query);
  check.that(result.y && result.log_sum, "the backward needs the forward's result");
  check.activation("y", result.y, shape, dy);
  check.parameter("log_sum", result.log_sum, without_last(shape), dy);
  check.gradient("dquery", dquery, inputs.query);
  check.gradient("dkey", dkey, inputs.key);
  check.gradient("dvalue", dvalue, inputs.value);

  const std::array wanted = {dquery, dkey, dvalue};
  std::array<Gradient, 3> heads;
  for (size_t i = 0; i < 3; ++i) {
    if (!wanted[i]) continue;
    const Shape flat = by_head(wanted[i].array.shape());
    const std::optional<Array> view = wanted[i].array.try_view(flat);
    heads[i] = view ? Gradient(*view, wanted[i].add) : Array::empty(flat, dy.dtype(), dy.device());
    if (dy.numel() == 0 && !heads[i].add) fill(heads[i].array, 0);
  }
  if (dy.numel() > 0) {
    slots::attention_backward(by_head(dy), by_head(inputs),
                              {by_head(result.y), by_head(result.log_sum, 1)},
                              {heads[0], heads[1], heads[2]});
  }
  for (size_t i = 0; i < 3; ++i) {
    if (heads[i].array.storage() == wanted[i].array.storage()) continue;
    assign(heads[i].array.view(wanted[i].array.shape()), wanted[i]);
  }
}

}  // namespace tapegrad::kernels
