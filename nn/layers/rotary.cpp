#include "tapegrad/nn/rotary.h"

#include <cmath>

#include "nn/sizes.h"
#include "tapegrad/autograd/ops.h"

namespace tapegrad::nn {

Tensor rotary(const Tensor& x, const Tensor& positions, const RotaryOptions& options) {
  require(x.defined() && x.dim() >= 2 && is_floating(x.dtype()),
          "rotary: x must be floats of (..., L, E), but is {}", x.array());
  require(options.base > 0 && std::isfinite(options.base),
          "rotary: base must be above 0, but is {}", options.base);
  const int64_t length = x.size(-2);
  const TensorOptions exact = {.dtype = full_precision(x.dtype()), .device = x.device()};
  const Tensor at = positions.defined() ? positions.to(exact) : arange(length, exact);
  require((at.dim() == 1 || at.dim() == 2) && at.size(0) == length,
          "rotary: the positions of x {} must be ({}) or ({}, axes), but are {}", x.shape(), length,
          length, at.shape());
  const int64_t axes = at.dim() == 2 ? positive("rotary", "the number of axes", at.size(1)) : 1;
  require(x.size(-1) % (2 * axes) == 0,
          "rotary: the features must be a multiple of {}, a pair for each axis, but x is {}",
          2 * axes, x.shape());

  const int64_t pairs = x.size(-1) / 2;
  const Tensor waves =
      timestep_embedding(at.flatten(), 2 * pairs / axes, {.max_period = options.base})
          .to(x.dtype());
  const Tensor cosines = waves.narrow(1, 0, pairs / axes).reshape({length, pairs});
  const Tensor sines = waves.narrow(1, pairs / axes, pairs / axes).reshape({length, pairs});
  const int within = options.interleaved ? -1 : -2;
  const Tensor partners =
      flip(x.unflatten(-1, options.interleaved ? Shape{pairs, 2} : Shape{2, pairs}), within);
  return (x * stack({cosines, cosines}, within).flatten(1)) +
         (partners.flatten(-2) * stack({-sines, sines}, within).flatten(1));
}

Tensor grid_positions(int64_t rows, int64_t columns, const TensorOptions& options) {
  const Shape grid = {positive("grid_positions", "rows", rows),
                      positive("grid_positions", "columns", columns)};
  return stack({arange(rows, options).unsqueeze(1).expand(grid),
                arange(columns, options).expand(grid)},
               2)
      .flatten(0, 1);
}

}  // namespace tapegrad::nn
