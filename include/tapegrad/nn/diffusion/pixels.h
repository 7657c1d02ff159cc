#pragma once

#include <string>
#include <string_view>

#include "tapegrad/nn/diffusion/diffusion_model.h"

namespace tapegrad::nn {

/// What a set of pictures is made of.
struct PixelsConfig {
  /// With 2 or 4, the last is alpha.
  int64_t channels = 4;
  /// The share of pixels that are neither clear nor solid.
  double haze = 1;
  /// How rough a picture's smoothest tenth is, from 0 to 1. Only flat art has a figure.
  std::optional<double> grain = {};
  /// Pixel art's colours, each as RRGGBBAA.
  std::string palette = {};
  /// How many of them a picture uses. 0 is any number.
  int64_t colours = 0;

  /// Of pictures (N, channels, height, width) in [-1, 1].
  static PixelsConfig measure(const Tensor& pictures, bool pixel_art);

  static PixelsConfig from_json(std::string_view json_text, const std::string& source);
  Json to_json() const;
};

/// The space of drawn pictures. Colour is multiplied by alpha in it, and samples come out of it as
/// clean as the data is: in its palette, or else with no more grain and haze than it has.
class Pixels : public Space {
 public:
  explicit Pixels(const PixelsConfig& config = {});

  Tensor encode(const Tensor& items) const override;
  /// The result is on the CPU.
  Tensor decode(const Tensor& samples) const override;
  bool is_implicit() const override { return true; }

  const PixelsConfig& config() const { return config_; }
  bool has_alpha() const;

 private:
  PixelsConfig config_;
};

}  // namespace tapegrad::nn
