#include "tapegrad/nn/attention.h"

#include "nn/sizes.h"
#include "tapegrad/autograd/ops/arithmetic.h"
#include "tapegrad/autograd/ops/factories.h"
#include "tapegrad/autograd/ops/matmul.h"
#include "tapegrad/nn/init.h"

namespace tapegrad::nn {
namespace {

/// Attention of tokens (N, L, width), whose heads are views.
Tensor attend(const Tensor& query, const Tensor& key, const Tensor& value, int64_t heads,
              const AttentionOptions& options = {}) {
  const auto by_head = [&](const Tensor& tokens) {
    return tokens.unflatten(2, {heads, tokens.size(2) / heads}).transpose(1, 2);
  };
  return scaled_dot_product_attention(by_head(query), by_head(key), by_head(value), options)
      .transpose(1, 2)
      .flatten(2);
}

int64_t head_count(int64_t channels, int64_t head_dim) {
  positive("AttentionBlock", "channels", channels);
  require(head_dim >= 0 && head_dim <= channels,
          "AttentionBlock: head_dim must be from 0 to the {} channels, but is {}", channels,
          head_dim);
  return head_dim == 0 ? 1 : channels / head_dim;
}

}  // namespace

MultiheadAttention::MultiheadAttention(int64_t width, int64_t heads,
                                       const MultiheadAttentionOptions& options)
    : out_proj(add("out_proj", Linear(positive("MultiheadAttention", "width", width), width,
                                      {.bias = options.bias}))),
      heads_(positive("MultiheadAttention", "heads", heads)) {
  require(width % heads == 0, "MultiheadAttention: a width of {} does not divide into {} heads",
          width, heads);
  in_proj_weight = init::xavier_uniform_(empty({3 * width, width})).requires_grad_();
  if (options.bias) {
    in_proj_bias = zeros({3 * width}).requires_grad_();
    out_proj.bias.zero_();
  }
  name_tensors();
  remember<MultiheadAttention>(width, heads, options);
}

Tensor MultiheadAttention::forward(const Tensor& query, const Tensor& key, const Tensor& value,
                                   const AttentionOptions& options) const {
  const std::vector<Tensor> weights = in_proj_weight.chunk(3);
  const auto biases = in_proj_bias.defined() ? in_proj_bias.chunk(3) : std::vector<Tensor>(3);
  const auto project = [&](const char* name, const Tensor& x, size_t part) {
    require(x.dim() == 3 && x.size(2) == in_proj_weight.size(1),
            "MultiheadAttention: the {} must be (N, L, {}), but is {}", name,
            in_proj_weight.size(1), x.array());
    return linear(x, weights[part], biases[part]);
  };
  const Tensor q = project("query", query, 0);
  const Tensor k = project("key", key, 1);
  return out_proj(attend(q, k, project("value", value, 2), heads_, options));
}

AttentionBlock::AttentionBlock(int64_t channels, const AttentionBlockOptions& options)
    : heads_(head_count(channels, options.head_dim)),
      width_(options.head_dim == 0 ? channels : heads_ * options.head_dim),
      group_norm(options.groups == 0 ? nullptr
                                     : &add("group_norm", GroupNorm(options.groups, channels,
                                                                    {.eps = options.eps}))),
      to_q(add("to_q", Linear(channels, width_))),
      to_k(add("to_k", Linear(channels, width_))),
      to_v(add("to_v", Linear(channels, width_))),
      to_out(add("to_out", Sequential(Linear(width_, channels)))) {
  remember<AttentionBlock>(channels, options);
}

Tensor AttentionBlock::forward(const Tensor& x) const {
  require(x.dim() >= 3, "AttentionBlock: x must be (N, C, ...) with positions, but is {}",
          x.array());
  // Channels-last memory already is a row of tokens, so these are views in both directions.
  const Tensor tokens = (group_norm != nullptr ? (*group_norm)(x) : x).flatten(2).transpose(1, 2);
  const Tensor query = to_q(tokens);
  const Tensor key = to_k(tokens);
  const Tensor mixed = to_out(attend(query, key, to_v(tokens), heads_));
  return mixed.transpose(1, 2).reshape(x.shape()) + x;
}

}  // namespace tapegrad::nn
