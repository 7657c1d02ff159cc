#pragma once

#include "tapegrad/nn/models/unet2d.h"

namespace tapegrad::nn {

/// A UNet on patches of pixels, which costs as little as one on a smaller picture. A narrow layer
/// cannot carry a patch's noise, so the UNet only says what it expects of each value and how sure
/// it is, and a Wiener filter weighs that against the noisy input. It predicts the velocity on the
/// default NoiseSchedule.
class FoldedUNet : public DenoisingNetwork {
 public:
  static constexpr const char* class_name = "FoldedUNet";

  /// The keys of UNet2dConfig, whose sizes are those of the picture, and "patch_size".
  explicit FoldedUNet(const Json& config);

  /// It takes the conditions that a UNet2d does.
  Tensor predict(const Tensor& noisy, const Tensor& timesteps,
                 const NamedTensors& conditions) const override;
  int64_t size_multiple() const override { return patch_ * unet_.size_multiple(); }
  int64_t width() const override { return unet_.width(); }
  int64_t embedding_width() const override { return unet_.embedding_width(); }
  StateDict relabelled(StateDict weights, const std::vector<int64_t>& labels,
                       int64_t none) const override;

  int64_t patch_size() const { return patch_; }

 private:
  int64_t patch_;
  const UNet2d& unet_;
  const Tensor& to_luma_;
};

}  // namespace tapegrad::nn
