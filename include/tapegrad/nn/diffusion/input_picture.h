#pragma once

#include "tapegrad/nn/diffusion/diffusion_model.h"

namespace tapegrad::nn {

/// Shows the network a picture to work from, such as an outline: the input "input" (N, channels,
/// height, width) in [-1, 1], of the sample's size.
class InputPicture : public Conditioner {
 public:
  /// With an `upscale`, pictures are enlarged that many times on their way in.
  explicit InputPicture(int64_t channels, int64_t upscale = 1);
  explicit InputPicture(const Json& config);

  NamedTensors encode(const NamedTensors& inputs) const override;
  NamedTensors inputs(const SampleOptions& options, int64_t first, int64_t count) const override;

  /// The input for a picture (1 to 4 channels, height, width), converted as in training.
  Tensor prepared(const Tensor& picture) const;

  int64_t channels() const { return channels_; }
  int64_t upscale() const { return upscale_; }

 private:
  int64_t channels_;
  int64_t upscale_;
};

}  // namespace tapegrad::nn
