#include "tapegrad/nn/diffusion/pixels.h"

#include <algorithm>
#include <cmath>

#include "core/check.h"
#include "core/parallel.h"
#include "core/quantile.h"
#include "io/image/pixels.h"
#include "nn/diffusion/picture.h"
#include "tapegrad/autograd/ops.h"

namespace tapegrad::nn {
namespace {

/// Photographs and scans are rougher than this.
constexpr double flat_grain = 1.0 / 255;

/// Which of an item's channels holds each part of a Colour. Alpha may have none.
int64_t channel_of(int64_t part, int64_t channels) {
  if (part == 3) return io::has_alpha(channels) ? channels - 1 : -1;
  return channels >= 3 ? part : 0;
}

std::vector<Picture> pictures_of(const Tensor& items, int64_t channels) {
  require(items.dim() == 4 && items.size(1) == channels,
          "Pixels: expected pictures (N, {}, H, W), but got {}", channels, items.array());
  const std::vector<float> values = items.to(float32).to_vector<float>();
  const int64_t area = items.size(2) * items.size(3);
  std::vector pictures(items.size(0),
                       Picture{items.size(3), std::vector(area, Colour{0, 0, 0, 1})});
  for (int64_t n = 0; n < items.size(0); ++n) {
    for (int64_t part = 0; part < 4; ++part) {
      const int64_t c = channel_of(part, channels);
      for (int64_t i = 0; c >= 0 && i < area; ++i) {
        const float value = values[(((n * channels) + c) * area) + i];
        pictures[n].pixels[i][part] = std::clamp((value + 1) / 2, 0.0F, 1.0F);
      }
    }
  }
  return pictures;
}

void store_picture(const Picture& picture, int64_t channels, float* item) {
  for (int64_t part = 0; part < 4; ++part) {
    const int64_t c = channel_of(part, channels);
    for (int64_t i = 0, area = std::ssize(picture.pixels); c >= 0 && i < area; ++i) {
      item[(c * area) + i] = (2 * picture.pixels[i][part]) - 1;
    }
  }
}

/// How far the smoothest tenth of the drawn pixels stands out from its neighbours.
double grain_of(const Picture& picture) {
  const auto& [width, pixels] = picture;
  std::vector<float> roughness;
  for (int64_t i = width; i + width < std::ssize(pixels); ++i) {
    if (i % width == 0 || i % width == width - 1) continue;
    if (pixels[i][3] < 0.5F || pixels[i] == pixels.front()) continue;
    float sum = 0;
    for (size_t c = 0; c < 3; ++c) {
      const float around =
          pixels[i - 1][c] + pixels[i + 1][c] + pixels[i - width][c] + pixels[i + width][c];
      sum += std::abs(pixels[i][c] - (around / 4));
    }
    roughness.push_back(sum / 3);
  }
  return quantile(roughness, 0.1);
}

float faintness(const Colour& pixel) { return std::min(pixel[3], 1 - pixel[3]); }

/// Divides by alpha, and rounds the alphas that are nearest to clear or solid until only the share
/// `haze` is neither. What is plainly translucent stays so, unless the data has no such thing.
void unmix(Picture& picture, double haze) {
  std::vector<float> all(picture.pixels.size());
  std::ranges::transform(picture.pixels, all.begin(), faintness);
  const float limit =
      haze < 1e-3 ? 0.5F : std::min(haze < 1 ? quantile(all, 1 - haze) : 0.0F, 0.2F);
  for (Colour& pixel : picture.pixels) {
    const float alpha = faintness(pixel) <= limit ? std::round(pixel[3]) : pixel[3];
    for (size_t c = 0; c < 3; ++c) pixel[c] = alpha > 0 ? std::min(pixel[c] / pixel[3], 1.0F) : 0;
    pixel[3] = alpha;
  }
}

const bool has_pixels = register_component<Pixels, PixelsConfig>("Pixels");

}  // namespace

Tensor premultiplied(const Tensor& pictures) {
  if (!io::has_alpha(pictures.size(1))) return pictures;
  const Pieces parts = pictures.split({pictures.size(1) - 1, 1}, 1);
  return cat({((parts[0] + 1) * ((parts[1] + 1) / 2)) - 1, parts[1]}, 1);
}

void calm(Picture& picture, double range, int64_t reach) {
  if (range <= 0) return;
  const auto falloff = static_cast<float>(-0.5 / (range * range));
  const auto [width, before] = picture;
  const int64_t side = (2 * reach) + 1;
  const int64_t height = std::ssize(before) / width;
  for (int64_t i = 0; i < std::ssize(before); ++i) {
    Colour sum{};
    float weights = 0;
    for (int64_t near = 0; near < side * side; ++near) {
      const int64_t y = std::clamp<int64_t>((i / width) + (near / side) - reach, 0, height - 1);
      const int64_t x = std::clamp<int64_t>((i % width) + (near % side) - reach, 0, width - 1);
      const Colour& other = before[(y * width) + x];
      const float weight = std::exp(falloff * squared_distance(other, before[i]));
      for (size_t c = 0; c < sum.size(); ++c) sum[c] += weight * other[c];
      weights += weight;
    }
    for (size_t c = 0; c < sum.size(); ++c) picture.pixels[i][c] = sum[c] / weights;
  }
}

PixelsConfig PixelsConfig::measure(const Tensor& pictures, bool pixel_art) {
  require(pictures.dim() == 4 && pictures.numel() > 0 && pictures.size(1) <= 4,
          "Pixels: expected pictures (N, 1 to 4, H, W), but got {}", pictures.array());
  PixelsConfig config = {.channels = pictures.size(1), .haze = 0};
  std::vector<Picture> all = pictures_of(pictures, config.channels);
  if (pixel_art) {
    config.palette = Palette(all).digits();
    std::vector<int64_t> counts(all.size());
    std::ranges::transform(all, counts.begin(), count_colours);
    config.colours = quantile(counts, 0.5);
  }
  std::vector<double> grains;
  for (Picture& picture : all) {
    for (Colour& pixel : picture.pixels) pixel = premultiplied(pixel);
    const auto is_hazy = [](const Colour& pixel) { return faintness(pixel) > 1e-3F; };
    config.haze += static_cast<double>(std::ranges::count_if(picture.pixels, is_hazy));
    grains.push_back(grain_of(picture));
  }
  config.haze /= static_cast<double>(all.size() * all[0].pixels.size());
  if (const double grain = quantile(grains, 0.5); grain < flat_grain) config.grain = grain;
  return config;
}

PixelsConfig PixelsConfig::from_json(std::string_view json_text, const std::string& source) {
  const Json json = Json::parse(json_text, source);
  PixelsConfig config;
  json.ignore({"_class_name"});
  json.read("channels", config.channels);
  json.read("haze", config.haze);
  json.read("grain", config.grain);
  json.read("palette", config.palette);
  json.read("colours", config.colours);
  json.reject_unknown_keys();
  return config;
}

Json PixelsConfig::to_json() const {
  return Json::object({{"channels", channels},
                       {"haze", haze},
                       {"grain", grain},
                       {"colours", colours},
                       {"palette", palette}});
}

Pixels::Pixels(const PixelsConfig& config) : Space(config.to_json()), config_(config) {
  require(config.channels >= 1 && config.channels <= 4 && config.haze >= 0 && config.haze <= 1,
          "Pixels: there must be 1 to 4 channels and a haze from 0 to 1, but got {} and {}",
          config.channels, config.haze);
  config_.palette = Palette(config.palette).digits();
  remember<Pixels>(config);
}

bool Pixels::has_alpha() const { return io::has_alpha(config_.channels); }

Tensor Pixels::encode(const Tensor& items) const { return premultiplied(items); }

Tensor Pixels::decode(const Tensor& samples) const {
  std::vector<Picture> pictures = pictures_of(samples, config_.channels);
  const Palette palette(config_.palette);
  const Array result = Array::empty(samples.shape());
  parallel_for(samples.size(0), 100 * samples.numel(), [&](int64_t begin, int64_t end) {
    for (int64_t n = begin; n < end; ++n) {
      if (config_.palette.empty()) {
        const double surplus = config_.grain ? grain_of(pictures[n]) - *config_.grain : 0;
        calm(pictures[n], std::min(50 * surplus, 0.12), 2);
        unmix(pictures[n], config_.haze);
      } else {
        palette.redraw(pictures[n], config_.colours);
      }
      store_picture(pictures[n], config_.channels, result.select(0, n).data<float>());
    }
  });
  return Tensor(result);
}

}  // namespace tapegrad::nn
