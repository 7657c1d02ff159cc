#include "tapegrad/autograd/ops/attention.h"

#include <cmath>
#include <limits>

#include "autograd/onnx/tracer.h"
#include "autograd/ops/tangents.h"
#include "tapegrad/autograd/ops/activations.h"
#include "tapegrad/autograd/ops/compare.h"
#include "tapegrad/autograd/ops/matmul.h"
#include "tapegrad/autograd/record.h"
#include "tapegrad/kernels/attention.h"

namespace tapegrad {
namespace {

Tensor attention_tangent(Inputs x, Inputs v, bool is_causal) {
  const auto scores = [scale = 1 / std::sqrt(x[0].size(-1))](const Tensor& query,
                                                             const Tensor& key) {
    return matmul(query * scale, key.transpose(-1, -2));
  };
  const Tensor weights = attention_weights(scores(x[0], x[1]), x[3], is_causal);
  const Tensor moved = tangents::of_product(scores, x, v);
  return tangents::of_product(
      matmul, {weights, x[2]},
      {moved.defined() ? tangents::of_softmax(weights, moved, -1) : moved, v[2]});
}

}  // namespace

Tensor attention_weights(const Tensor& scores, const Tensor& mask, bool is_causal) {
  Tensor visible = mask;
  if (is_causal) {
    const TensorOptions place = {.device = scores.device()};
    const Tensor earlier =
        arange(scores.size(-1), place) <= arange(scores.size(-2), place).unsqueeze(1);
    visible = mask.defined() ? where(mask, earlier, 0) : earlier;
  }
  if (!visible.defined()) return softmax(scores, -1);
  return where(visible, softmax(where(visible, scores, std::numeric_limits<float>::lowest()), -1),
               0);
}

Tensor scaled_dot_product_attention(const Tensor& query, const Tensor& key, const Tensor& value,
                                    const AttentionOptions& options) {
  onnx::Tracer::note_arguments(options.is_causal);
  const kernels::AttentionResult result = kernels::attention(
      {query.array(), key.array(), value.array(), options.mask.array(), options.is_causal});
  return record(
      "scaled_dot_product_attention", result.y, {query, key, value, options.mask},
      [query = save(query), key = save(key), value = save(value), mask = save(options.mask),
       is_causal = options.is_causal, y = save(result.y),
       log_sum = save(result.log_sum)](const Array& dy, Gradients& dx) {
        kernels::attention_backward({*query, *key, *value, *mask, is_causal}, {*y, *log_sum}, dy,
                                    dx[0], dx[1], dx[2]);
      },
      [is_causal = options.is_causal](Inputs x, Inputs v) {
        return attention_tangent(x, v, is_causal);
      });
}

}  // namespace tapegrad
