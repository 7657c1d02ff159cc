#pragma once

#include "tapegrad/autograd/ops.h"

namespace tapegrad::test {

/// RGBA from 0 to 1: a random figure of 3 out of 6 colours, within a clear margin of 2 pixels.
inline Tensor sprite(int seed, int64_t height = 12, int64_t width = 12) {
  const Tensor palette = tensor({0,   0,   0,   0,   255, 0,   0,  255, 0,  200, 0,  255, 0,   0,
                                 150, 255, 250, 250, 90,  255, 20, 20,  20, 255, 90, 200, 250, 255},
                                {7, 4})
                             .to(float32) /
                         255;
  Random random(seed);
  const Tensor inks = randint(1 + (seed % 4), 4 + (seed % 4), {height - 4, width - 4}, random);
  return pad(embedding(inks, palette).permute({2, 0, 1}), {2, 2, 2, 2});
}

inline Tensor enlarged(const Tensor& picture, int64_t factor) {
  return repeat_interleave(repeat_interleave(picture, factor, -1), factor, -2);
}

}  // namespace tapegrad::test
