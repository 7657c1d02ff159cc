#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "tapegrad/nn/diffusion/network.h"

namespace tapegrad::nn {

/// The keys of diffusers' DiTTransformer2DModel, with its defaults.
struct DiTConfig {
  static constexpr const char* class_name = "DiTTransformer2DModel";

  /// The images' side, or their height and width. The positions of others are scaled to it.
  Dims sample_size = 32;
  int64_t patch_size = 2;
  int64_t in_channels = 4;
  /// If unset, in_channels. With twice as many, the second half is a variance that predict() drops.
  std::optional<int64_t> out_channels = {};
  int64_t num_layers = 28;
  int64_t num_attention_heads = 16;
  int64_t attention_head_dim = 72;
  /// The number of classes, which may be 0. The label after the last stands for "none".
  int64_t num_embeds_ada_norm = 1000;
  double dropout = 0;
  bool attention_bias = true;
  /// "gelu-approximate", "gelu", "geglu" or "swiglu".
  std::string activation_fn = "gelu-approximate";
  /// These two are only for the norm before each block's MLP.
  bool norm_elementwise_affine = false;
  double norm_eps = 1e-5;

  /// Reads the text of a diffusers config.json, which errors call `source`. An unknown key or an
  /// unsupported value is an error.
  static DiTConfig from_json(std::string_view json_text, const std::string& source = "the config");
  std::string to_json() const;

  /// This config with out_channels filled in. A bad value is an error.
  DiTConfig resolved() const;
  /// That of a token.
  int64_t width() const { return num_attention_heads * attention_head_dim; }

  bool operator==(const DiTConfig&) const = default;
};

/// A diffusion transformer (Peebles and Xie 2023), with the parameter names and results of
/// diffusers' DiTTransformer2DModel. It starts as the paper's does, and so predicts zero.
class DiT : public DenoisingNetwork {
 public:
  explicit DiT(const DiTConfig& config = {});

  /// x is (N, in_channels, H, W). The timesteps and the int64 labels are each one for every sample,
  /// or one for all. Without labels, all are "none". It never drops a label itself.
  Tensor forward(const Tensor& x, const Tensor& timesteps, const Tensor& labels = {}) const;
  Tensor operator()(const Tensor& x, const Tensor& timesteps, const Tensor& labels = {}) const {
    return forward(x, timesteps, labels);
  }

  /// It takes the conditions that UNet2d does, with an "embedding" of a token's width.
  Tensor predict(const Tensor& noisy, const Tensor& timesteps,
                 const NamedTensors& conditions) const override;
  int64_t size_multiple() const override { return config_.patch_size; }
  /// A quarter of a token's, so that the default rate falls to about the paper's at its size.
  int64_t width() const override { return config_.width() / 4; }
  int64_t embedding_width() const override { return config_.width(); }
  StateDict relabelled(StateDict weights, const std::vector<int64_t>& labels,
                       int64_t none) const override;

  /// The resolved config.
  const DiTConfig& config() const { return config_; }

 private:
  struct Parts;

  Tensor all_channels(const Tensor& noisy, const Tensor& timesteps,
                      const NamedTensors& conditions) const;

  DiTConfig config_;
  std::shared_ptr<const Parts> parts_;
};

}  // namespace tapegrad::nn
