#include "tapegrad/autograd/ops/attention.h"

#include "tapegrad/autograd/record.h"
#include "tapegrad/kernels/attention.h"

namespace tapegrad {

Tensor scaled_dot_product_attention(const Tensor& query, const Tensor& key, const Tensor& value,
                                    const AttentionOptions& options) {
  const kernels::AttentionResult result = kernels::attention(
      {query.array(), key.array(), value.array(), options.mask.array(), options.is_causal});
  return record("scaled_dot_product_attention", result.y, {query, key, value, options.mask},
                [query = save(query), key = save(key), value = save(value),
                 mask = save(options.mask), is_causal = options.is_causal, y = save(result.y),
                 log_sum = save(result.log_sum)](const Array& dy, Gradients& dx) {
                  kernels::attention_backward({*query, *key, *value, *mask, is_causal},
                                              {*y, *log_sum}, dy, dx[0], dx[1], dx[2]);
                });
}

}  // namespace tapegrad
