#pragma once

#include "tapegrad/nn/model.h"

namespace tapegrad::nn {

/// The keys that the configs of all denoising networks share, and that a task sets to suit its
/// data.
struct NetworkSizes {
  explicit NetworkSizes(const Json& config);

  int64_t in_channels;
  /// Those of the data. By default in_channels, which may count a condition's as well.
  int64_t out_channels;
  /// The sizes after the channels. In the config, one number stands for a square.
  Shape sample_size;
  /// How many values the condition "labels" may take.
  int64_t num_class_embeds;
  /// Whether the config itself says that the last of them stands for "none", as a DiT's does.
  bool ends_with_none = false;
};

/// What a diffusion model learns with: noisy data, its noise level and named conditions go in, and
/// a prediction comes out.
class DenoisingNetwork : public Component {
 public:
  explicit DenoisingNetwork(const Json& config) : Component(config), sizes_(config) {}

  /// `noisy` is (N, channels, ...), and its dtype is that of all activations. The timesteps are
  /// float32 (N), and each condition has a row for each sample. On a GPU it runs in a Graph, so
  /// it must neither read a tensor on the host nor upload one.
  virtual Tensor predict(const Tensor& noisy, const Tensor& timesteps,
                         const NamedTensors& conditions) const = 0;

  /// What the sizes of a sample must be multiples of. Data is padded to that.
  virtual int64_t size_multiple() const { return 1; }
  /// The channels of its first layer, from which the default rate and batch follow.
  virtual int64_t width() const { return 32; }
  /// The width of the condition "embedding", which tags and augmentation need. 0 takes none.
  virtual int64_t embedding_width() const { return 0; }

  /// Adapts the weights of a network with other classes. Label i is to start as that network's
  /// `labels[i]`. If there are no labels, everything is to start as its label `none`.
  /// By default, any change of the classes is an error.
  virtual StateDict relabelled(StateDict weights, const std::vector<int64_t>& labels,
                               int64_t none) const;

  const NetworkSizes& sizes() const { return sizes_; }

 private:
  NetworkSizes sizes_;
};

}  // namespace tapegrad::nn
