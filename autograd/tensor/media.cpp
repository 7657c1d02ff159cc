#include "tapegrad/autograd/media.h"

#include <algorithm>
#include <cmath>

#include "core/arithmetic.h"
#include "core/check.h"
#include "io/audio/audio.h"
#include "io/audio/samples.h"
#include "io/file.h"
#include "io/image/image.h"
#include "io/image/pixels.h"
#include "tapegrad/kernels/copy.h"

namespace tapegrad {
namespace {

/// A new row-major float32 array on the CPU.
Array plain_copy(const char* op, const Array& array) {
  Array result = io::allocate(op, array.shape(), float32);
  kernels::copy(kernels::to(array, cpu), result);
  return result;
}

void check_range(const char* op, double low, double high) {
  require(std::isfinite(high - low) && low != high,
          "{}: black and white must be two finite values, but got {} and {}", op, low, high);
}

/// The images (count, channels, height, width) in [0, 1].
Array unit_images(const char* op, const Array& images, const GridOptions& options) {
  require(images && images.dim() == 4 && images.size(1) <= 4 && images.numel() > 0,
          "{}: expected images of 1 to 4 channels, as (count, channels, height, width), but got {}",
          op, images);
  check_range(op, options.low, options.high);
  const double low = images.dtype() == uint8 ? 0 : options.low;
  const double high = images.dtype() == uint8 ? 255 : options.high;
  const int64_t zoom = options.zoom;
  require(zoom >= 1 && zoom <= 64, "{}: zoom must be from 1 to 64, but is {}", op, zoom);
  const Shape& size = images.shape();
  const Array blocks =
      images.unsqueeze(3).unsqueeze(5).expand({size[0], size[1], size[2], zoom, size[3], zoom});
  Array result = plain_copy(op, blocks).view({size[0], size[1], size[2] * zoom, size[3] * zoom});
  std::for_each_n(result.data<float>(), result.numel(), [&](float& x) {
    require(std::isfinite(x), "{}: the pixels hold NaN or infinity", op);
    x = static_cast<float>(std::clamp((x - low) / (high - low), 0.0, 1.0));
  });
  return result;
}

/// A copy of values in [0, 1], stretched.
Array in_range(const Array& unit, double low, double high) {
  Array result = plain_copy("image", unit);
  std::for_each_n(result.data<float>(), result.numel(),
                  [&](float& x) { x = static_cast<float>(low + (x * (high - low))); });
  return result;
}

Array grid_of(const char* op, const Array& images, const GridOptions& options) {
  const Array tiles = unit_images(op, images, options);
  const int64_t padding = options.padding;
  require(options.columns >= 0 && padding >= 0 && padding <= io::max_resized_side,
          "{}: cannot lay out {} columns with a padding of {}", op, options.columns, padding);
  const int64_t count = tiles.size(0);
  const int64_t channels = tiles.size(1);
  const auto square = static_cast<int64_t>(std::ceil(std::sqrt(count)));
  const int64_t columns = options.columns > 0 ? std::min(options.columns, count) : square;
  const int64_t down = tiles.size(2) + padding;
  const int64_t across = tiles.size(3) + padding;
  Array grid = io::allocate(
      op, {channels, (ceil_div(count, columns) * down) + padding, (columns * across) + padding},
      float32);
  kernels::fill(grid, 0.5);
  if (io::has_alpha(channels)) kernels::fill(grid.select(0, channels - 1), 0);
  for (int64_t i = 0; i < count; ++i) {
    const Array band = grid.narrow(1, (i / columns * down) + padding, tiles.size(2));
    kernels::copy(tiles.select(0, i),
                  band.narrow(2, (i % columns * across) + padding, tiles.size(3)));
  }
  return grid;
}

}  // namespace

Tensor load_image(const std::string& path, const LoadImageOptions& options) {
  require(options.channels >= 0 && options.channels <= 4,
          "load_image: expected 0 to 4 channels, but got {}", options.channels);
  check_range("load_image", options.low, options.high);
  Array pixels = io::to_float_pixels(io::read_image(path));
  if (options.channels > 0) pixels = io::with_channels(pixels, options.channels);
  if (options.height != 0 || options.width != 0) {
    pixels = io::resize_to_cover(pixels, options.height, options.width);
  }
  return Tensor(in_range(pixels.permute({2, 0, 1}), options.low, options.high));
}

Tensor with_channels(const Tensor& images, int64_t channels, double low) {
  const Array unit = unit_images("with_channels", images.array(), {.low = low});
  const Shape& size = unit.shape();
  const Array rows =
      kernels::contiguous(unit.permute({0, 2, 3, 1})).view({size[0] * size[2], size[3], size[1]});
  const Array pixels =
      io::with_channels(rows, channels).view({size[0], size[2], size[3], channels});
  return Tensor(in_range(pixels.permute({0, 3, 1, 2}), low, 1));
}

Tensor make_grid(const Tensor& images, const GridOptions& options) {
  return Tensor(grid_of("make_grid", images.array(), options));
}

void save_image(const std::string& path, const Tensor& image, const GridOptions& options) {
  require(io::extension(path) == ".png",
          "save_image: expected a name that ends in .png, but got {}", io::escaped(path));
  Array batch = image.array();
  require(batch && batch.dim() >= 2 && batch.dim() <= 4,
          "save_image: expected an image or a batch of them, but got {}", batch);
  while (batch.dim() < 4) batch = batch.unsqueeze(0);
  const Array picture = image.dim() == 4 ? grid_of("save_image", batch, options)
                                         : unit_images("save_image", batch, options).select(0, 0);
  io::write_png(path, kernels::contiguous(picture.permute({1, 2, 0})));
}

Clip load_audio(const std::string& path, const LoadAudioOptions& options) {
  require(options.sample_rate >= 0 && options.channels >= 0,
          "load_audio: cannot convert to {} channels at {} Hz", options.channels,
          options.sample_rate);
  auto [samples, file_rate] = io::read_audio(path);
  if (options.channels > 0) {
    samples = io::mix_channels(samples, options.channels, io::Polarity().add(samples).inverted());
  }
  const int rate = options.sample_rate > 0 ? options.sample_rate : file_rate;
  return {.samples = Tensor(io::resample(samples, file_rate, rate)), .sample_rate = rate};
}

void save_audio(const std::string& path, const Tensor& samples, int sample_rate,
                SampleFormat format) {
  const Array& array = samples.array();
  require(array && (array.dim() == 1 || array.dim() == 2),
          "save_audio: expected (frames) or (channels, frames), but got {}", array);
  require(is_floating(array.dtype()), "save_audio: expected floats, but got {}", array.dtype());
  io::write_audio(path, plain_copy("save_audio", array.dim() == 1 ? array.unsqueeze(0) : array),
                  sample_rate, format);
}

}  // namespace tapegrad
