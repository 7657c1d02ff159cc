#include "tapegrad/nn/adaptive_norm.h"

#include "nn/sizes.h"
#include "tapegrad/autograd/ops.h"

namespace tapegrad::nn {
namespace {

Linear silent_linear(const char* layer, int64_t condition_width, int64_t width, int64_t pieces) {
  Linear linear(positive(layer, "condition_width", condition_width),
                positive(layer, "width", width) * pieces);
  linear.weight.zero_();
  linear.bias.zero_();
  return linear;
}

std::vector<Tensor> condition_pieces(const char* layer, const Linear& linear,
                                     const Tensor& condition, int64_t pieces) {
  require(condition.defined() && (condition.dim() == 2 || condition.dim() == 3),
          "{}: the condition must be (N, features) or (N, L, features), but is {}", layer,
          condition.array());
  return linear(silu(condition.dim() == 2 ? condition.unsqueeze(1) : condition)).chunk(pieces, 2);
}

}  // namespace

Tensor Modulation::operator()(const Tensor& x) const { return apply(layer_norm(x, {}, {}, eps)); }

Tensor Modulation::apply(const Tensor& normalized) const {
  require(normalized.dim() == 3 && normalized.size(2) == scale.size(-1),
          "Modulation: x must be (N, L, {}), but is {}", scale.size(-1), normalized.array());
  return addcmul(shift, normalized, scale + 1);
}

AdaLayerNorm::AdaLayerNorm(int64_t width, int64_t condition_width,
                           const AdaLayerNormOptions& options)
    : linear(add("linear", silent_linear("AdaLayerNorm", condition_width, width, 2))),
      eps_(options.eps) {
  remember<AdaLayerNorm>(width, condition_width, options);
}

Tensor AdaLayerNorm::forward(const Tensor& x, const Tensor& condition) const {
  Pieces pieces = condition_pieces("AdaLayerNorm", linear, condition, 2);
  return Modulation{.shift = pieces[0], .scale = pieces[1], .eps = eps_}(x);
}

AdaLayerNormZero::AdaLayerNormZero(int64_t width, int64_t condition_width,
                                   const AdaLayerNormZeroOptions& options)
    : linear(add("linear",
                 silent_linear("AdaLayerNormZero", condition_width, width,
                               positive("AdaLayerNormZero", "branches", options.branches) * 3))),
      options_(options) {
  remember<AdaLayerNormZero>(width, condition_width, options);
}

std::vector<Modulation> AdaLayerNormZero::forward(const Tensor& condition) const {
  Pieces pieces = condition_pieces("AdaLayerNormZero", linear, condition, 3 * options_.branches);
  std::vector<Modulation> branches;
  for (size_t i = 0; i < pieces.size(); i += 3) {
    branches.push_back({pieces[i], pieces[i + 1], pieces[i + 2], options_.eps});
  }
  return branches;
}

}  // namespace tapegrad::nn
