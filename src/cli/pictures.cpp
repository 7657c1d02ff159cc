#include "pictures.h"

#include <algorithm>
#include <cmath>

#include "command.h"
#include "tapegrad/autograd/media.h"
#include "tapegrad/autograd/ops.h"
#include "tapegrad/data/image_dataset.h"
#include "tapegrad/data/loader.h"
#include "tapegrad/io/file_info.h"
#include "tapegrad/nn/diffusion/pixels.h"

namespace tapegrad::cli {
namespace {

bool draws_pixel_art(const Pipeline& pipeline) {
  const auto* pixels = dynamic_cast<const nn::Pixels*>(pipeline.model().space());
  return pixels != nullptr && !pixels->config().palette.empty();
}

}  // namespace

Tensor load_picture(const Pipeline& pipeline, const std::string& path,
                    const SampleOptions& options) {
  Shape shape = pipeline.sample_shape();
  if (options.width != 0) shape = {shape[0], options.height, options.width};
  if (!draws_pixel_art(pipeline)) {
    return load_image(path,
                      {.channels = shape[0], .height = shape[1], .width = shape[2], .low = -1});
  }
  const train::ImageDataset art(
      path, {.height = shape[1], .width = shape[2], .channels = shape[0], .pixel_art = true});
  return train::Loader(art, {.batch_size = 1, .shuffle = false}).batch(0).images;
}

MaskedPicture::MaskedPicture(const std::string& path, const std::string& mask_path) : path_(path) {
  const io::ImageHeader picture = io::read_image_header(path);
  // White strokes on a clear layer are a mask, too.
  const Tensor layer = load_image(mask_path, {.channels = 2});
  mask_ = (layer[0] * layer[1] > 0.5).view({1, 1, layer.size(1), layer.size(2)});
  if (layer.size(1) != picture.height || layer.size(2) != picture.width) {
    throw Error(fmt::format("the mask {} is {}x{}, but must have the size of {}, {}x{}",
                            io::escaped(mask_path), layer.size(2), layer.size(1), io::escaped(path),
                            picture.width, picture.height));
  }
  if (sum(mask_.to(float32)).item() == 0) {
    warn(fmt::format("the mask {} has no white in it, so nothing is drawn anew",
                     io::escaped(mask_path)));
  }
}

Tensor MaskedPicture::resized(const Tensor& pictures, const Shape& size) const {
  if (pictures.shape().slice(2, 4) == size) return pictures;
  if (is_pixel_art_) return interp2d(pictures, size, Interpolation::nearest);
  return size[0] < pictures.size(2) ? adaptive_avg_pool2d(pictures, size)
                                    : interp2d(pictures, size, Interpolation::bilinear);
}

void MaskedPicture::set_up(const Pipeline& pipeline, SampleOptions& options) {
  is_pixel_art_ = draws_pixel_art(pipeline);
  const Shape trained = pipeline.sample_shape();
  Shape size = mask_.shape().slice(2, 4);
  if (options.width != 0) {
    size = {options.height, options.width};
  } else if (!is_pixel_art_) {
    const double scale = std::max(static_cast<double>(trained[1]) / static_cast<double>(size[0]),
                                  static_cast<double>(trained[2]) / static_cast<double>(size[1]));
    for (int64_t& side : size) side = std::llround(scale * static_cast<double>(side));
  } else if (size != trained.slice(1, 3)) {
    // It may have been enlarged by a whole factor.
    const train::ImageDataset art(path_, {.pixel_art = true});
    const int64_t factor = size[0] / art.height();
    if (size == Shape{factor * art.height(), factor * art.width()})
      size = {art.height(), art.width()};
  }
  options.from = resized(load_image(path_, {.channels = trained[0], .low = -1}).unsqueeze(0), size);
  options.mask = (adaptive_avg_pool2d(mask_.to(float32), size) > 0).to(float32);
}

Tensor MaskedPicture::pasted(const Tensor& samples) const {
  const int64_t own = io::read_image_header(path_).channels;
  const int64_t made = samples.size(1);
  const int64_t colours = std::max(own, made) >= 3 ? 3 : 1;
  const bool has_alpha = own % 2 == 0 || made % 2 == 0;
  const Tensor drawn =
      with_channels(resized(samples, mask_.shape().slice(2, 4)), colours + (has_alpha ? 1 : 0), -1);
  return where(mask_, drawn, load_image(path_, {.channels = drawn.size(1), .low = -1}));
}

}  // namespace tapegrad::cli
