#pragma once

#include "core/check.h"
#include "tapegrad/autograd/ops/activations.h"
#include "tapegrad/autograd/ops/shape.h"
#include "tapegrad/nn/linear.h"

// How the networks for pictures take their timesteps and conditions.
namespace tapegrad::nn {

class TimeEmbedding : public Layer {
 public:
  TimeEmbedding(int64_t inputs, int64_t channels)
      : first_(add("linear_1", Linear(inputs, channels))),
        second_(add("linear_2", Linear(channels, channels))) {}

  Tensor forward(const Tensor& x) const override { return second_(silu(first_(x))); }

 private:
  Linear& first_;
  Linear& second_;
};

/// The checked arguments of DenoisingNetwork::predict. A condition that is not given is undefined.
struct PictureInputs {
  PictureInputs(const char* network_name, int64_t channels, const Tensor& noisy,
                const Tensor& given_timesteps, const NamedTensors& conditions)
      : network(network_name), x(noisy) {
    for (const auto& [name, value] : conditions) {
      require(name == "labels" || name == "picture" || name == "embedding",
              "{}: it takes labels, a picture and an embedding, but no {}", network, name);
      if (!value.defined()) continue;
      if (name == "labels") labels = value;
      if (name == "picture") x = cat({noisy, value.to(noisy.dtype())}, 1);
      if (name == "embedding") embedding = value.to(noisy.dtype());
    }
    require(x.dim() == 4 && x.size(1) == channels && is_floating(x.dtype()),
            "{}: x must be floats of (N, {}, H, W), but is {} {}", network, channels, x.dtype(),
            x.array());
    timesteps = per_sample("timesteps", given_timesteps).to(full_precision(x.dtype()));
  }

  /// Values that are one for each sample of x or one for all, as a row on its device.
  Tensor per_sample(const char* name, const Tensor& values) const {
    require(values.defined() && values.dim() <= 1 &&
                (values.numel() == 1 || values.numel() == x.size(0)),
            "{}: the {} must be one for each of the {} samples or one for all, but are {}", network,
            name, x.size(0), values.array());
    return values.reshape({values.numel()}).to(x.device());
  }

  const char* network;
  /// With the picture's channels.
  Tensor x;
  Tensor timesteps;
  Tensor labels;
  Tensor embedding;
};

}  // namespace tapegrad::nn
