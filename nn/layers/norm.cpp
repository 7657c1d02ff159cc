#include "tapegrad/nn/norm.h"

#include "nn/sizes.h"
#include "tapegrad/autograd/ops/factories.h"
#include "tapegrad/autograd/ops/group_norm.h"
#include "tapegrad/autograd/ops/norm.h"
#include "tapegrad/autograd/record.h"

namespace tapegrad::nn {
namespace {

/// A tensor full of `value` if it is wanted, and else an undefined one.
Tensor filled_if(bool wanted, const char* layer, const Dims& shape, double value) {
  require(!shape.empty(), "{}: the shape needs at least one size", layer);
  for (const int64_t size : shape) positive(layer, "the size", size);
  return wanted ? full(shape, value) : Tensor();
}

/// Applies a norm of the last dimension to as many as `shape` has, where no weight says so.
template <class Norm>
Tensor over_trailing(const char* layer, const Tensor& x, const Shape& shape, const Tensor& weight,
                     const Norm& norm) {
  const int first = x.dim() - shape.size();
  require(first >= 0 && x.shape().slice(first, x.dim()) == shape,
          "{}: x must end in the dimensions {}, but is {}", layer, shape, x.array());
  return weight.defined() || shape.size() == 1 ? norm(x)
                                               : norm(x.flatten(first)).reshape(x.shape());
}

void require_channels(const char* layer, const Tensor& x, int64_t channels) {
  require(x.dim() >= 2 && x.size(1) == channels, "{}: x must be (N, {}, ...), but is {}", layer,
          channels, x.array());
}

}  // namespace

GroupNorm::GroupNorm(int64_t groups, int64_t channels, const GroupNormLayerOptions& options)
    : weight(add_parameter("weight", filled_if(options.affine, "GroupNorm", channels, 1))),
      bias(add_parameter("bias", filled_if(options.affine, "GroupNorm", channels, 0))),
      channels_(channels),
      options_{.groups = groups, .eps = options.eps, .silu = options.silu} {
  require_groups("GroupNorm", channels, groups);
  remember<GroupNorm>(groups, channels, options);
}

Tensor GroupNorm::forward(const Tensor& x) const {
  require_channels("GroupNorm", x, channels_);
  return group_norm(x, weight, bias, options_);
}

InstanceNorm::InstanceNorm(int64_t channels, const InstanceNormOptions& options)
    : GroupNorm(channels, channels, {.eps = options.eps, .affine = options.affine}) {
  remember<InstanceNorm>(channels, options);
}

BatchNorm::BatchNorm(int64_t channels, const BatchNormLayerOptions& options)
    : weight(add_parameter("weight", filled_if(options.affine, "BatchNorm", channels, 1))),
      bias(add_parameter("bias", filled_if(options.affine, "BatchNorm", channels, 0))),
      running_mean(add_buffer("running_mean",
                              filled_if(options.track_running_stats, "BatchNorm", channels, 0))),
      running_var(add_buffer("running_var",
                             filled_if(options.track_running_stats, "BatchNorm", channels, 1))),
      num_batches_tracked(add_buffer("num_batches_tracked", options.track_running_stats
                                                                ? zeros({}, {.dtype = int64})
                                                                : Tensor())),
      channels_(channels),
      options_(options) {
  probability("BatchNorm", "momentum", options.momentum);
  remember<BatchNorm>(channels, options);
}

Tensor BatchNorm::forward(const Tensor& x) const {
  require_channels("BatchNorm", x, channels_);
  const bool tracks = running_mean.defined();
  Tensor y = batch_norm(
      x, weight, bias, running_mean, running_var,
      {.training = training() || !tracks, .momentum = options_.momentum, .eps = options_.eps});
  if (tracks && training() && !is_rerun()) num_batches_tracked.add_(1);
  return y;
}

LayerNorm::LayerNorm(const Dims& shape, const LayerNormOptions& options)
    : weight(add_parameter("weight", filled_if(options.elementwise_affine, "LayerNorm", shape, 1))),
      bias(add_parameter("bias",
                         filled_if(weight.defined() && options.bias, "LayerNorm", shape, 0))),
      shape_(shape),
      eps_(options.eps) {
  remember<LayerNorm>(shape, options);
}

Tensor LayerNorm::forward(const Tensor& x) const {
  return over_trailing("LayerNorm", x, shape_, weight,
                       [&](const Tensor& rows) { return layer_norm(rows, weight, bias, eps_); });
}

RMSNorm::RMSNorm(const Dims& shape, const RMSNormOptions& options)
    : weight(add_parameter("weight", filled_if(options.elementwise_affine, "RMSNorm", shape, 1))),
      shape_(shape),
      eps_(options.eps) {
  remember<RMSNorm>(shape, options);
}

Tensor RMSNorm::forward(const Tensor& x) const {
  return over_trailing("RMSNorm", x, shape_, weight,
                       [&](const Tensor& rows) { return rms_norm(rows, weight, eps_); });
}

}  // namespace tapegrad::nn
