#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "tapegrad/nn/diffusion/network.h"

namespace tapegrad::nn {

/// The keys of diffusers' UNet2DModel, with its defaults.
struct UNet2dConfig {
  static constexpr const char* class_name = "UNet2DModel";

  /// The images' side, or their height and width. It only tells a sampler what to make.
  Dims sample_size = {};
  int64_t in_channels = 3;
  /// If unset, in_channels.
  std::optional<int64_t> out_channels = {};
  /// One entry for each level. Each level after the first halves the height and width.
  std::vector<int64_t> block_out_channels = {224, 448, 672, 896};
  int64_t layers_per_block = 2;
  /// "DownBlock2D" or "AttnDownBlock2D" for each level. If empty, all but the first have attention.
  std::vector<std::string> down_block_types = {};
  /// "UpBlock2D" or "AttnUpBlock2D", from the last level back. If empty, they mirror the way down.
  std::vector<std::string> up_block_types = {};
  int64_t norm_num_groups = 32;
  /// If unset, there is one head.
  std::optional<int64_t> attention_head_dim = 8;
  std::optional<int64_t> num_class_embeds = {};
  double dropout = 0;
  /// "default" or "scale_shift".
  std::string resnet_time_scale_shift = "default";
  /// Whether the middle block has attention.
  bool add_attention = true;
  /// 1, or 0 to pad only the right and the bottom.
  int64_t downsample_padding = 1;
  double freq_shift = 0;
  bool flip_sin_to_cos = true;
  double norm_eps = 1e-5;
  /// If unset, four times the first level's channels.
  std::optional<int64_t> time_embedding_dim = {};
  /// The groups of the middle block's attention.
  std::optional<int64_t> attn_norm_num_groups = {};
  /// "UNetMidBlock2D", or unset for none.
  std::optional<std::string> mid_block_type = "UNetMidBlock2D";
  /// Maps the input from [0, 1] to [-1, 1].
  bool center_input_sample = false;

  /// Reads the text of a diffusers config.json, which errors call `source`. An unknown key or an
  /// unsupported value is an error.
  static UNet2dConfig from_json(std::string_view json_text,
                                const std::string& source = "the config");
  /// This config with the keys of a JSON text changed, and the others as far as they must follow.
  /// A text with a "_class_name" is diffusers' own, and is read by from_json instead.
  UNet2dConfig with_json(std::string_view json_text,
                         const std::string& source = "the config") const;
  /// What diffusers reads as the same model.
  std::string to_json() const;

  /// This config with what follows from other keys filled in. A bad value is an error.
  UNet2dConfig resolved() const;
  /// What the height and width must be multiples of.
  int64_t size_multiple() const;

  bool operator==(const UNet2dConfig&) const = default;
};

/// diffusers' UNet2DModel, with the same parameter names and results.
class UNet2d : public DenoisingNetwork {
 public:
  explicit UNet2d(const UNet2dConfig& config = {});

  /// x is (N, in_channels, H, W), and its dtype is that of all activations. The timesteps are int64
  /// or floats, and the class labels int64: each one for every sample, or one for all.
  Tensor forward(const Tensor& x, const Tensor& timesteps, const Tensor& labels = {}) const;
  Tensor forward(const Tensor& x, double timestep, const Tensor& labels = {}) const;

  Tensor operator()(const Tensor& x, const Tensor& timesteps, const Tensor& labels = {}) const {
    return forward(x, timesteps, labels);
  }
  Tensor operator()(const Tensor& x, double timestep, const Tensor& labels = {}) const {
    return forward(x, timestep, labels);
  }

  /// It takes the conditions "labels", "picture", which is joined to the channels of `noisy`, and
  /// "embedding" (N, time_embedding_dim), which is added to that of the timestep.
  Tensor predict(const Tensor& noisy, const Tensor& timesteps,
                 const NamedTensors& conditions) const override;
  int64_t size_multiple() const override { return config_.size_multiple(); }
  int64_t width() const override { return config_.block_out_channels[0]; }
  int64_t embedding_width() const override;
  StateDict relabelled(StateDict weights, const std::vector<int64_t>& labels,
                       int64_t none) const override;

  /// The resolved config.
  const UNet2dConfig& config() const { return config_; }

 private:
  struct Parts;

  UNet2dConfig config_;
  std::shared_ptr<const Parts> parts_;
};

}  // namespace tapegrad::nn
