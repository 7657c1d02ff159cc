#include "tapegrad/kernels/image.h"

#include <algorithm>

#include "kernels/dims.h"
#include "tapegrad/kernels/copy.h"
#include "tapegrad/kernels/elementwise.h"

// Each rearrangement is one strided copy between two views (N, C, H / f, f, W / f, f).

namespace tapegrad::kernels {
namespace {

/// Where the f x f blocks of an image go.
enum class Place : uint8_t { channels_by_channel, channels_by_corner, batch };

struct Folding {
  Check check;
  int64_t factor = 1;
  Place place = Place::channels_by_channel;

  void check_input(const Array& x) const {
    check.present("x", x);
    check.that(x.dim() == 4, "x must be (N, C, H, W), but is {}", x);
    check.per_axis(place == Place::batch ? "the window" : "the factor", {factor}, 1, 1);
  }

  Shape folded_shape(const Array& image) const {
    check_input(image);
    check.that(image.size(2) % factor == 0 && image.size(3) % factor == 0,
               "the height and width must be multiples of {}, but x is {}", factor, image);
    const int64_t rows = image.size(2) / factor;
    const int64_t columns = image.size(3) / factor;
    if (place == Place::batch)
      return {image.size(0) * rows * columns, image.size(1), factor, factor};
    return {image.size(0), image.size(1) * factor * factor, rows, columns};
  }

  Array image_blocks(const Array& image) const {
    return image.view({image.size(0), image.size(1), image.size(2) / factor, factor,
                       image.size(3) / factor, factor});
  }

  Array folded_blocks(const Array& folded, const Array& image) const {
    const int64_t n = image.size(0);
    const int64_t c = image.size(1);
    const int64_t h = image.size(2) / factor;
    const int64_t w = image.size(3) / factor;
    const int64_t f = factor;
    if (place == Place::batch) return folded.view({n, h, w, c, f, f}).permute({0, 3, 1, 4, 2, 5});
    if (place == Place::channels_by_corner)
      return folded.view({n, f, f, c, h, w}).permute({0, 3, 4, 1, 5, 2});
    return folded.view({n, c, f, f, h, w}).permute({0, 1, 4, 2, 5, 3});
  }

  void fold(const Array& image, const Gradient& folded) const {
    if (!folded) return;
    check.activation("dx", folded.array, folded_shape(image), image);
    assign(image_blocks(image), {folded_blocks(folded.array, image), folded.add});
  }

  void unfold(const Array& folded, const Gradient& image) const {
    if (!image) return;
    check.incoming(folded, folded_shape(image.array), image.array);
    assign(folded_blocks(folded, image.array), {image_blocks(image.array), image.add});
  }

  Array folded(const Array& image) const {
    Array y = empty_as(image, folded_shape(image));
    fold(image, y);
    return y;
  }

  Array unfolded(const Array& folded, const Shape& shape) const {
    Array y = empty_as(folded, shape);
    unfold(folded, y);
    return y;
  }
};

Folding merging(bool channel_major) {
  return {Check("spatial_merge_2x2"), 2,
          channel_major ? Place::channels_by_channel : Place::channels_by_corner};
}

Folding tiling(const char* op, int64_t window) { return {Check(op), window, Place::batch}; }

/// (x - mean) / deviation, channel by channel, so that no constant is sent to the device.
void scale_channels(const Array& x, const std::vector<double>& mean,
                    const std::vector<double>& deviation, const Gradient& out) {
  const Check check("image_normalize");
  check.floats("x", x);
  check.that(x.dim() >= 2, "x must be (N, C, ...), but is {}", x);
  check.gradient("dx", out, x);
  for (const int64_t count : {std::ssize(mean), std::ssize(deviation)}) {
    check.that(count == 1 || count == x.size(1),
               "x {} needs 1 or {} means and deviations, but got {} and {}", x, x.size(1),
               mean.size(), deviation.size());
  }
  check.that(std::ranges::count(deviation, 0) == 0, "a deviation must not be 0");
  for (int64_t c = 0; out && c < x.size(1); ++c) {
    const double gain = 1 / deviation[c % deviation.size()];
    elementwise_into({.p = gain, .q = -gain * mean[c % mean.size()]}, x.select(1, c), {},
                     {out.array.select(1, c), out.add});
  }
}

}  // namespace

Array pixel_shuffle(const Array& x, int64_t factor) {
  const Folding folding{Check("pixel_shuffle"), factor};
  folding.check_input(x);
  folding.check.that(x.size(1) % (factor * factor) == 0,
                     "the channels must be a multiple of {}, but x is {}", factor * factor, x);
  return folding.unfolded(
      x, {x.size(0), x.size(1) / (factor * factor), x.size(2) * factor, x.size(3) * factor});
}

void pixel_shuffle_backward(const Array& dy, int64_t factor, const Gradient& dx) {
  Folding{Check("pixel_shuffle"), factor}.fold(dy, dx);
}

Array pixel_unshuffle(const Array& x, int64_t factor) {
  return Folding{Check("pixel_unshuffle"), factor}.folded(x);
}

void pixel_unshuffle_backward(const Array& dy, int64_t factor, const Gradient& dx) {
  Folding{Check("pixel_unshuffle"), factor}.unfold(dy, dx);
}

Array spatial_merge_2x2(const Array& x, bool channel_major) {
  return merging(channel_major).folded(x);
}

void spatial_merge_2x2_backward(const Array& dy, bool channel_major, const Gradient& dx) {
  merging(channel_major).unfold(dy, dx);
}

Array window_partition(const Array& x, int64_t window) {
  return tiling("window_partition", window).folded(x);
}

void window_partition_backward(const Array& dy, int64_t window, const Gradient& dx) {
  tiling("window_partition", window).unfold(dy, dx);
}

Array window_reverse(const Array& x, const Dims& size) {
  const Check check("window_reverse");
  check.that(x.dim() == 4 && x.size(2) > 0 && x.size(2) == x.size(3),
             "x must be square tiles (count, C, window, window), but is {}", x);
  const Shape sizes = check.per_axis("the size", size, 2, 1);
  const int64_t window = x.size(2);
  const int64_t tiles = (sizes[0] / window) * (sizes[1] / window);
  check.that(sizes[0] % window == 0 && sizes[1] % window == 0 && x.size(0) % tiles == 0,
             "the tiles {} do not make whole images of {}", x, sizes);
  return tiling("window_reverse", window)
      .unfolded(x, {x.size(0) / tiles, x.size(1), sizes[0], sizes[1]});
}

void window_reverse_backward(const Array& dy, const Gradient& dx) {
  if (!dx) return;
  Check("window_reverse").floats("dx", dx.array, 4);
  tiling("window_reverse", dx.array.size(2)).fold(dy, dx);
}

Array image_normalize(const Array& x, const std::vector<double>& mean,
                      const std::vector<double>& deviation) {
  Array y = Array::empty_like(x);
  scale_channels(x, mean, deviation, y);
  return y;
}

void image_normalize_backward(const Array& dy, const std::vector<double>& deviation,
                              const Gradient& dx) {
  scale_channels(dy, {0}, deviation, dx);
}

Array image_from_u8(const Array& pixels, const ImageFromU8Options& options) {
  const Check check("image_from_u8");
  check.that(pixels.dim() == 4, "the pixels must be (N, H, W, C), but are {}", pixels);
  check.typed("the pixels", pixels, uint8, pixels);
  check.that(is_floating(options.dtype), "the result must hold floats, but got {}", options.dtype);
  const Array y = to(pixels.permute({0, 3, 1, 2}), full_precision(options.dtype));
  elementwise_into({.p = options.scale, .q = options.bias}, y, {}, y);
  return to(y, options.dtype);
}

}  // namespace tapegrad::kernels
