#include "tapegrad/nn/attention.h"

#include "nn/layers/heads.h"
#include "nn/module/module_tree.h"
#include "nn/sizes.h"
#include "tapegrad/autograd/ops.h"
#include "tapegrad/kernels/elementwise.h"
#include "tapegrad/nn/init.h"

namespace tapegrad::nn {
namespace {

/// A weight of MultiheadAttention. It is a layer so that parametrisations and adapters reach it.
class InProjection : public WeightedLayer {
 public:
  InProjection(int64_t inputs, int64_t outputs) {
    weight = empty({outputs, inputs}).requires_grad_();
  }
  Tensor forward(const Tensor& x) const override { return linear(x, next_weight(), bias); }
};

/// The mask that the op takes.
Tensor visible_keys(const AttendOptions& options, const Tensor& key) {
  const Tensor& padding = options.key_padding_mask;
  if (!padding.defined()) return options.mask;
  const Shape keys = key.shape().slice(0, 2);
  require(padding.dtype() == uint8 && padding.shape() == keys,
          "MultiheadAttention: key_padding_mask must be uint8 {}, but is {} {}", keys,
          padding.dtype(), padding.shape());
  const Tensor is_padding = padding.unsqueeze(1).unsqueeze(1);
  kernels::broadcast_shape("MultiheadAttention's masks", is_padding.shape(), options.mask.shape());
  return options.mask.defined() ? where(is_padding, 0, options.mask) : is_padding == 0;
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
    : options_(options),
      heads_(positive("MultiheadAttention", "heads", heads)),
      widths_{positive("MultiheadAttention", "width", width),
              positive("MultiheadAttention", "kdim", options.kdim.value_or(width)),
              positive("MultiheadAttention", "vdim", options.vdim.value_or(width))},
      projections_(add_projections()),
      in_proj_weight(projections_.size() == 1 ? projections_[0]->weight
                                              : add_parameter("in_proj_weight", {})),
      in_proj_bias(projections_.size() == 1 ? projections_[0]->bias
                                            : add_parameter("in_proj_bias", {})),
      out_proj(add("out_proj", Linear(width, width, {.bias = options.bias}))) {
  require(width % heads == 0, "MultiheadAttention: a width of {} does not divide into {} heads",
          width, heads);
  for (const WeightedLayer* projection : projections_) init::xavier_uniform_(projection->weight);
  if (options.bias) {
    in_proj_bias = zeros({3 * width}).requires_grad_();
    out_proj.bias.zero_();
  }
  if (options.qk_norm) {
    q_norm = &add("q_norm", RMSNorm(width / heads));
    k_norm = &add("k_norm", RMSNorm(width / heads));
  }
  name_tensors();
  remember<MultiheadAttention>(width, heads, options);
}

std::vector<WeightedLayer*> MultiheadAttention::add_projections() {
  const int64_t width = widths_[0];
  const auto projection = [&](const std::string& name, int64_t inputs, int64_t outputs) {
    WeightedLayer* layer = &add(name, InProjection(inputs, outputs));
    // PyTorch's names are "in_proj_weight" and so on.
    ModuleTree::of(*this).children.back().prefix = name + "_";
    return layer;
  };
  if (widths_ == Shape::filled(3, width)) return {projection("in_proj", width, 3 * width)};
  return {projection("q_proj", width, width), projection("k_proj", widths_[1], width),
          projection("v_proj", widths_[2], width)};
}

Tensor MultiheadAttention::forward(const Tensor& query, const Tensor& key, const Tensor& value,
                                   const AttendOptions& options) const {
  std::vector<Tensor> weights;
  weights.reserve(3);
  for (const WeightedLayer* projection : projections_) weights.push_back(projection->next_weight());
  if (weights.size() == 1) weights = weights[0].chunk(3);
  const auto biases = in_proj_bias.defined() ? in_proj_bias.chunk(3) : std::vector<Tensor>(3);
  const auto project = [&](const char* name, const Tensor& x, int part) {
    require(x.dim() == 3 && x.size(2) == widths_[part],
            "MultiheadAttention: the {} must be (N, L, {}), but is {}", name, widths_[part],
            x.array());
    return split_heads(linear(x, weights[part], biases[part]), heads_);
  };
  Tensor q = project("query", query, 0);
  Tensor k = project("key", key, 1);
  const Tensor v = project("value", value, 2);
  if (options_.qk_norm) {
    q = (*q_norm)(q);
    k = (*k_norm)(k);
  }
  const Tensor& key_positions =
      options.key_positions.defined() ? options.key_positions : options.positions;
  require(options_.rotary || !key_positions.defined(),
          "MultiheadAttention: it got positions, but was built without `rotary`");
  if (options_.rotary) {
    q = rotary(q, options.positions, *options_.rotary);
    k = rotary(k, key_positions, *options_.rotary);
  }
  const AttentionOptions masks = {visible_keys(options, key), options.is_causal};
  return out_proj(join_heads(scaled_dot_product_attention(q, k, v, masks)));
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
  const Tensor mixed = to_out(self_attention(tokens, to_q, to_k, to_v, heads_));
  return mixed.transpose(1, 2).reshape(x.shape()) + x;
}

}  // namespace tapegrad::nn
