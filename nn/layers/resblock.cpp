#include "tapegrad/nn/resblock.h"

#include "nn/sizes.h"
#include "tapegrad/autograd/ops.h"

namespace tapegrad::nn {

ResBlock::ResBlock(int64_t in_channels, int64_t out_channels, const ResBlockLayerOptions& options)
    : norm1(add("norm1", GroupNorm(options.groups, in_channels, {.eps = options.eps}))),
      conv1(add("conv1", Conv2d(in_channels, out_channels, 3, {.padding = 1}))),
      time_emb_proj(
          options.time_channels == 0
              ? nullptr
              : &add("time_emb_proj",
                     Linear(options.time_channels, out_channels * (options.scale_shift ? 2 : 1)))),
      norm2(add("norm2", GroupNorm(options.groups, out_channels, {.eps = options.eps}))),
      conv2(add("conv2", Conv2d(out_channels, out_channels, 3, {.padding = 1}))),
      conv_shortcut(in_channels == out_channels
                        ? nullptr
                        : &add("conv_shortcut", Conv2d(in_channels, out_channels, 1))),
      options_(options) {
  probability("ResBlock", "dropout", options.dropout);
  require(!options.scale_shift || time_emb_proj, "ResBlock: scale_shift needs time_channels");
  remember<ResBlock>(in_channels, out_channels, options);
}

Tensor ResBlock::forward(const Tensor& x, const Tensor& time) const {
  require(time.defined() == (time_emb_proj != nullptr),
          "ResBlock: it has {} time_channels, but the time embedding is {}", options_.time_channels,
          time.array());
  require(x.dim() == 4 && x.size(1) == norm1.weight.numel(),
          "ResBlock: x must be (N, {}, H, W), but is {}", norm1.weight.numel(), x.array());
  ResblockParameters<Tensor> parameters;
  if (options_.scale_shift) {
    const std::vector<Tensor> halves = (*time_emb_proj)(time).chunk(2, -1);
    parameters.norm_scale = halves[0];
    parameters.norm_shift = halves[1];
  } else if (time_emb_proj != nullptr) {
    parameters.shift = (*time_emb_proj)(time);
  }
  if (norm1.has_hooks() || conv1.has_hooks() || norm2.has_hooks() || conv2.has_hooks() ||
      (conv_shortcut != nullptr && conv_shortcut->has_hooks())) {
    return unfused(x, parameters);
  }
  parameters.gamma1 = norm1.weight;
  parameters.beta1 = norm1.bias;
  parameters.weight1 = conv1.next_weight();
  parameters.bias1 = conv1.bias;
  parameters.gamma2 = norm2.weight;
  parameters.beta2 = norm2.bias;
  parameters.weight2 = conv2.next_weight();
  parameters.bias2 = conv2.bias;
  if (conv_shortcut != nullptr) {
    parameters.skip_weight = conv_shortcut->next_weight();
    parameters.skip_bias = conv_shortcut->bias;
  }
  return resblock(x, parameters,
                  {.groups = options_.groups,
                   .eps = options_.eps,
                   .dropout = training() ? options_.dropout : 0});
}

Tensor ResBlock::unfused(const Tensor& x, const ResblockParameters<Tensor>& time) const {
  const auto per_sample = [&](const Tensor& t) {
    return t.to(x.dtype()).unsqueeze(-1).unsqueeze(-1);
  };
  Tensor h = conv1(silu(norm1(x)));
  h = norm2(time.shift.defined() ? h + per_sample(time.shift) : h);
  if (options_.scale_shift)
    h = (h * (1 + per_sample(time.norm_scale))) + per_sample(time.norm_shift);
  h = conv2(dropout(silu(h), training() ? options_.dropout : 0));
  return h + (conv_shortcut != nullptr ? (*conv_shortcut)(x) : x);
}

}  // namespace tapegrad::nn
