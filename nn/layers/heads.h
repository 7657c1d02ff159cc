#pragma once

#include "tapegrad/autograd/ops/attention.h"
#include "tapegrad/nn/module.h"

namespace tapegrad::nn {

/// Tokens (N, L, width) as a view (N, heads, L, width / heads).
inline Tensor split_heads(const Tensor& tokens, int64_t heads) {
  return tokens.unflatten(2, {heads, tokens.size(2) / heads}).transpose(1, 2);
}

inline Tensor join_heads(const Tensor& x) { return x.transpose(1, 2).flatten(2); }

/// Self-attention among tokens (N, L, width), from its three projections.
inline Tensor self_attention(const Tensor& tokens, const Layer& to_q, const Layer& to_k,
                             const Layer& to_v, int64_t heads) {
  const Tensor query = split_heads(to_q(tokens), heads);
  const Tensor key = split_heads(to_k(tokens), heads);
  return join_heads(scaled_dot_product_attention(query, key, split_heads(to_v(tokens), heads)));
}

}  // namespace tapegrad::nn
