#pragma once

#include "data/image/image_source.h"

// What shows in the pixels of a source, judged by a few of its images.
namespace tapegrad::train {

/// The longest side of pixel art.
inline constexpr int64_t largest_sprite = 256;

/// An image with one number for each pixel, which is 0 for all that are clear.
struct Mosaic {
  Mosaic() = default;
  explicit Mosaic(const Array& pixels);

  int64_t height = 0;
  int64_t width = 0;
  std::vector<uint32_t> colours;
};

/// Whether most images are small, with few colours and hard steps between them.
bool looks_like_pixel_art(const ImageSource& source);

/// For each stored size, the whole factor by which its images were enlarged, if they were.
std::map<ImageSize, int64_t> find_enlargements(const ImageSource& source);

/// A line for each of the largest images that is a grid of separate figures.
std::vector<std::string> describe_sheets(const ImageSource& source);

/// Every `factor`th pixel, in the centre of a canvas that is clear, or has the corner's colour.
Array on_canvas(const Array& pixels, int64_t factor, const ImageSize& size);

}  // namespace tapegrad::train
