#include "tapegrad/nn/models/folded_unet.h"

#include <cmath>
#include <numbers>

#include "core/check.h"
#include "io/image/pixels.h"
#include "nn/models/conditions.h"
#include "tapegrad/autograd/ops.h"

namespace tapegrad::nn {
namespace {

int64_t patch_of(const Json& config) {
  const auto patch = config.get<int64_t>("patch_size");
  if (patch < 1 || patch > 16) config["patch_size"].reject("from 1 to 16");
  return patch;
}

UNet2dConfig inner_config(const Json& config, int64_t patch) {
  Json keys = Json::object();
  for (const auto& [key, value] : config.members()) {
    config.ignore({key});
    if (key != "_class_name" && key != "patch_size") keys.set(key, value);
  }
  UNet2dConfig unet = UNet2dConfig::from_json(keys.dump(), config.source());
  const NetworkSizes sizes(config);
  require(unet.in_channels == sizes.in_channels && sizes.out_channels <= 4,
          "{}: it must give in_channels, and out_channels may be at most 4", config.source());
  unet.in_channels *= patch * patch;
  unet.out_channels = 2 * sizes.out_channels * patch * patch;
  return unet;
}

/// A rotation of each pixel's RGB to luma and two chromas, as 1x1 filters on patches. Pictures vary
/// far more in luma, and the Wiener filter takes each channel on its own.
Tensor luma_filters(int64_t channels, int64_t patch) {
  const Tensor turn = eye(channels);
  if (channels >= 3) {
    const Tensor axes = tensor({1.0, 1.0, 1.0, 1.0, 0.0, -1.0, -1.0, 2.0, -1.0}, {3, 3});
    turn.narrow(0, 0, 3).narrow(1, 0, 3).copy_(axes / norm(axes, {1}, true));
  }
  const int64_t area = patch * patch;
  return (turn.view({channels, 1, channels, 1}) * eye(area).view({1, area, 1, area}))
      .reshape({channels * area, channels * area, 1, 1});
}

const bool has_folded_unet = register_component<FoldedUNet>(FoldedUNet::class_name);

}  // namespace

FoldedUNet::FoldedUNet(const Json& config)
    : DenoisingNetwork(config),
      patch_(patch_of(config)),
      unet_(add("unet", UNet2d(inner_config(config, patch_)))),
      to_luma_(add_buffer("to_luma", luma_filters(sizes().out_channels, patch_),
                          {.persistent = false})) {
  remember<FoldedUNet>(config);
}

Tensor FoldedUNet::predict(const Tensor& noisy, const Tensor& timesteps,
                           const NamedTensors& conditions) const {
  const PictureInputs given(class_name, sizes().in_channels, noisy, timesteps, conditions);
  require(noisy.size(2) % size_multiple() == 0 && noisy.size(3) % size_multiple() == 0,
          "{}: the height and width must be multiples of {}, but x is {}", class_name,
          size_multiple(), noisy.array());
  NamedTensors folded = conditions;
  if (Tensor& picture = folded["picture"]; picture.defined()) {
    picture = pixel_unshuffle(picture, patch_);
  }

  // The cosine schedule, but short of pure noise, since the filter divides by the signal.
  constexpr double quarter_turn = std::numbers::pi / 2;
  const Tensor angle = (given.timesteps.view({-1, 1, 1, 1}) + 9) * (quarter_turn / 1008);
  const Tensor signal =
      (cos(angle) / std::cos(quarter_turn * 8 / 1008)).clamp(3e-3, std::sqrt(1 - 4e-5));
  const Tensor spread = sqrt(1 - square(signal));

  // A clear pixel becomes 0, which is what the UNet starts by expecting.
  const double lift = io::has_alpha(sizes().out_channels) ? 1 : 0;
  const Tensor filters = to_luma_.to(signal.dtype());
  const Tensor seen =
      conv2d(pixel_unshuffle(noisy.to(signal.dtype()), patch_) + (signal * lift), filters);
  const Pieces said =
      unet_.predict(seen.to(noisy.dtype()), given.timesteps, folded).to(seen.dtype()).chunk(2, 1);
  // said[1] is the logarithm of the deviation, plus 1.
  const Tensor trust = sigmoid(weighted_sum(2, said[1], 2, log(signal / spread) - 1));
  const Tensor clean = lerp(said[0], seen / signal, trust);
  const Tensor velocity = conv2d(((seen * signal) - clean) / spread, filters.transpose(0, 1));
  return pixel_shuffle(velocity + (spread * lift), patch_).to(noisy.dtype());
}

StateDict FoldedUNet::relabelled(StateDict weights, const std::vector<int64_t>& labels,
                                 int64_t none) const {
  const std::string prefix = "unet.";
  StateDict inner;
  for (const auto& [name, weight] : weights) {
    if (name.starts_with(prefix)) inner[name.substr(prefix.size())] = weight;
  }
  std::erase_if(weights, [&](const auto& entry) { return entry.first.starts_with(prefix); });
  for (const auto& [name, weight] : unet_.relabelled(inner, labels, none)) {
    weights[prefix + name] = weight;
  }
  return weights;
}

}  // namespace tapegrad::nn
