#pragma once

#include <array>
#include <cstdint>
#include <string>
#include <vector>

#include "tapegrad/autograd/tensor.h"

// A picture on the host, and the ways to make it as clean as drawn ones are.
namespace tapegrad::nn {

/// RGB and alpha from 0 to 1. Grey repeats its value, and a picture without alpha is solid.
using Colour = std::array<float, 4>;

inline float squared_distance(const Colour& a, const Colour& b) {
  float sum = 0;
  for (size_t c = 0; c < a.size(); ++c) sum += (a[c] - b[c]) * (a[c] - b[c]);
  return sum;
}

inline Colour premultiplied(const Colour& c) {
  return {c[0] * c[3], c[1] * c[3], c[2] * c[3], c[3]};
}

/// The same for pictures (N, channels, height, width) in [-1, 1], if they have alpha.
Tensor premultiplied(const Tensor& pictures);

struct Picture {
  int64_t width = 0;
  /// Row by row.
  std::vector<Colour> pixels = {};
};

/// Colours that are not premultiplied, as pixel art has them.
class Palette {
 public:
  /// The commonest colours of pictures that are not premultiplied either.
  explicit Palette(const std::vector<Picture>& pictures);
  /// From eight hexadecimal digits for each colour.
  explicit Palette(const std::string& digits);

  std::string digits() const;
  /// The commonest colours of both.
  Palette with(const Palette& other) const;

  /// Redraws a premultiplied picture in at most `most` of the colours, or any number if that is 0.
  void redraw(Picture& picture, int64_t most) const;

 private:
  std::vector<Colour> colours_;
};

/// A bilateral filter (Tomasi and Manduchi 1998): averages each pixel with those within `reach`
/// whose colour is within about `range` of its own.
void calm(Picture& picture, double range, int64_t reach);

/// How many colours a picture has at 8 bits.
int64_t count_colours(const Picture& picture);

}  // namespace tapegrad::nn
