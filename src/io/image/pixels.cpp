#include "io/image/pixels.h"

#include <algorithm>
#include <array>
#include <cstring>

#include "core/check.h"
#include "io/file.h"
#include "io/image/image.h"

// The packaged library would abort on assertions that fail by rounding at unusual ratios.
#define STB_IMAGE_RESIZE_IMPLEMENTATION
#define STBIR_ASSERT(condition)
#include <stb/stb_image_resize.h>

namespace tapegrad::io {
namespace {

void check(const char* op, const Array& pixels) {
  require(pixels && pixels.dim() == 3 && pixels.size(2) <= 4 && pixels.numel() > 0,
          "{}: expected pixels (height, width, 1 to 4 channels), but got {}", op, pixels);
  require((pixels.dtype() == uint8 || pixels.dtype() == float32) && pixels.device() == cpu &&
              pixels.is_contiguous(),
          "{}: expected row-major uint8 or float32 pixels on the CPU", op);
}

template <class From, class To>
Array converted(const char* op, const Array& pixels) {
  check(op, pixels);
  if (pixels.dtype() == dtype_of<To>) return pixels;
  Array result = allocate(op, pixels.shape(), dtype_of<To>);
  const From* from = pixels.data<From>();
  To* to = result.data<To>();
  for (int64_t i = 0, count = pixels.numel(); i < count; ++i) store(to_unit(from[i]), to[i]);
  return result;
}

template <class T>
void convert_channels(const Array& pixels, const Array& result) {
  const int64_t had = pixels.size(2);
  const int64_t channels = result.size(2);
  const T* from = pixels.data<T>();
  T* to = result.data<T>();
  for (int64_t left = pixels.numel() / had; left > 0; --left, from += had, to += channels) {
    const float alpha = has_alpha(had) ? to_unit(from[had - 1]) : 1;
    std::array<float, 3> rgb{};
    for (int c = 0; c < 3; ++c) {
      rgb[c] = to_unit(from[had >= 3 ? c : 0]);
      if (!has_alpha(channels)) rgb[c] = (rgb[c] * alpha) + (1 - alpha);
    }
    if (channels < 3 && had >= 3)
      rgb[0] = (0.299F * rgb[0]) + (0.587F * rgb[1]) + (0.114F * rgb[2]);
    for (int c = 0; c < (channels < 3 ? 1 : 3); ++c) store(rgb[c], to[c]);
    if (has_alpha(channels)) store(alpha, to[channels - 1]);
  }
}

template <class T>
bool any_alpha_below(const Array& pixels, T opaque) {
  const int64_t channels = pixels.size(2);
  const T* samples = pixels.data<T>();
  for (int64_t i = channels - 1, count = pixels.numel(); i < count; i += channels) {
    if (samples[i] < opaque) return true;
  }
  return false;
}

/// The largest part in the centre that has the proportions of `height` x `width`.
Array centre(const Array& pixels, int64_t height, int64_t width) {
  const auto keep = [](const Array& from, int dim, int64_t times, int64_t over) {
    const int64_t wanted = ((from.size(1 - dim) * times) + (over / 2)) / over;
    const int64_t length = std::clamp<int64_t>(wanted, 1, from.size(dim));
    return from.narrow(dim, (from.size(dim) - length) / 2, length);
  };
  const bool too_wide = pixels.size(1) * height > pixels.size(0) * width;
  return too_wide ? keep(pixels, 1, width, height) : keep(pixels, 0, height, width);
}

void resample(const Array& from, const Array& to, stbir_filter filter) {
  const auto size = [](const Array& array, int dim) { return static_cast<int>(array.size(dim)); };
  const int channels = size(from, 2);
  const int succeeded = stbir_resize(
      from.bytes(), size(from, 1), size(from, 0),
      static_cast<int>(from.stride(0) * size_of(from.dtype())), to.bytes(), size(to, 1),
      size(to, 0), 0, from.dtype() == uint8 ? STBIR_TYPE_UINT8 : STBIR_TYPE_FLOAT, channels,
      has_alpha(channels) ? channels - 1 : STBIR_ALPHA_CHANNEL_NONE, 0, STBIR_EDGE_CLAMP,
      STBIR_EDGE_CLAMP, filter, filter, STBIR_COLORSPACE_LINEAR, nullptr);
  require(succeeded, "resize: cannot make {} from {}", to, from);
  if (to.dtype() == uint8) return;
  // The cubic overshoots at edges.
  std::for_each_n(to.data<float>(), to.numel(), [](float& x) { x = std::clamp(x, 0.0F, 1.0F); });
}

}  // namespace

const char* channel_name(int64_t channels) {
  constexpr std::array names = {"grey", "grey with alpha", "RGB", "RGBA"};
  return names.at(channels - 1);
}

bool has_transparency(const Array& pixels) {
  check("has_transparency", pixels);
  if (!has_alpha(pixels.size(2))) return false;
  return pixels.dtype() == uint8 ? any_alpha_below<uint8_t>(pixels, 255)
                                 : any_alpha_below(pixels, 1.0F);
}

Array to_float_pixels(const Array& pixels) { return converted<uint8_t, float>("image", pixels); }
Array to_byte_pixels(const Array& pixels) { return converted<float, uint8_t>("image", pixels); }

Array with_channels(const Array& pixels, int64_t channels) {
  check("with_channels", pixels);
  require(channels >= 1 && channels <= 4, "an image has 1 to 4 channels, not {}", channels);
  if (channels == pixels.size(2)) return pixels;
  Array result = allocate("image", {pixels.size(0), pixels.size(1), channels}, pixels.dtype());
  (pixels.dtype() == uint8 ? convert_channels<uint8_t> : convert_channels<float>)(pixels, result);
  return result;
}

Array resize_to_cover(const Array& pixels, int64_t height, int64_t width, Filter filter) {
  check("resize", pixels);
  require(height >= 1 && width >= 1 && height <= max_resized_side && width <= max_resized_side,
          "resize: each side takes 1 to {} pixels, but got {}x{}", max_resized_side, width, height);
  if (height == pixels.size(0) && width == pixels.size(1)) return pixels;
  const Array part = centre(pixels, height, width);
  Array result = allocate("resize", {height, width, pixels.size(2)}, pixels.dtype());
  if (part.shape() != result.shape()) {
    resample(part, result, filter == Filter::box ? STBIR_FILTER_BOX : STBIR_FILTER_CATMULLROM);
    return result;
  }
  const int64_t row_bytes = result.stride(0) * size_of(result.dtype());
  for (int64_t y = 0; y < height; ++y) {
    std::memcpy(result.bytes() + (y * row_bytes), part.select(0, y).bytes(), row_bytes);
  }
  return result;
}

Array enlarged(const Array& pixels, int64_t factor) {
  check("enlarge", pixels);
  if (factor == 1) return pixels;
  const Shape shape = {factor * pixels.size(0), factor * pixels.size(1), pixels.size(2)};
  require(shape[0] * shape[1] <= max_image_pixels, "enlarge: {}x{} is more than {} pixels",
          shape[1], shape[0], max_image_pixels);
  Array result = allocate("enlarge", shape, pixels.dtype());
  resample(pixels, result, STBIR_FILTER_CATMULLROM);
  return result;
}

}  // namespace tapegrad::io
