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
  const Tensor given = positions.defined() ? positions.to(exact) : arange(length, exact);
  Tensor at = given.dim() == 1 ? given.unsqueeze(0) : given;
  if (at.dim() == 2) at = at.unsqueeze(2);
  const int64_t samples = x.dim() > 2 ? x.size(0) : 1;
  require(at.dim() == 3 && at.size(1) == length && (at.size(0) == 1 || at.size(0) == samples),
          "rotary: the positions of x {0} must be ({1}), (N, {1}) or (N, {1}, axes), where N is 1 "
          "or {2}, but are {3}",
          x.shape(), length, samples, given.shape());
  const int64_t axes = positive("rotary", "the number of axes", at.size(2));
  require(x.size(-1) % (2 * axes) == 0,
          "rotary: the features must be a multiple of {}, a pair for each axis, but x is {}",
          2 * axes, x.shape());

  const int64_t pairs = x.size(-1) / 2;
  const Tensor waves =
      timestep_embedding(at.flatten(), 2 * pairs / axes, {.max_period = options.base})
          .to(x.dtype());
  Shape table = Shape::filled(x.dim(), 1);
  table[0] = at.size(0);
  table[x.dim() - 2] = length;
  table[x.dim() - 1] = pairs;
  const Tensor cosines = waves.narrow(1, 0, pairs / axes).reshape(table);
  const Tensor sines = waves.narrow(1, pairs / axes, pairs / axes).reshape(table);
  const int within = options.interleaved ? -1 : -2;
  const Tensor partners =
      flip(x.unflatten(-1, options.interleaved ? Shape{pairs, 2} : Shape{2, pairs}), within);
  return (x * stack({cosines, cosines}, within).flatten(-2)) +
         (partners.flatten(-2) * stack({-sines, sines}, within).flatten(-2));
}

Tensor grid_positions(int64_t rows, int64_t columns, const TensorOptions& options) {
  const Shape grid = {positive("grid_positions", "rows", rows),
                      positive("grid_positions", "columns", columns)};
  return stack({arange(rows, options).unsqueeze(1).expand(grid),
                arange(columns, options).expand(grid)},
               2)
      .reshape({1, rows * columns, 2});
}

}  // namespace tapegrad::nn
