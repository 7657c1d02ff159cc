#include "tapegrad/autograd/ops/random.h"

#include <numeric>
#include <utility>

#include "autograd/host_reads.h"
#include "autograd/ops/allocate.h"
#include "autograd/ops/tangents.h"
#include "kernels/checks.h"
#include "tapegrad/autograd/record.h"
#include "tapegrad/kernels/random.h"

namespace tapegrad {

Tensor rand(const Shape& shape, const TensorOptions& options) {
  return rand(shape, default_random(), options);
}

Tensor rand(const Shape& shape, Random& random, const TensorOptions& options) {
  return allocated("rand", shape, options).uniform_(0, 1, random);
}

Tensor rand_like(const Tensor& x, Random& random) {
  return allocated_like("rand_like", x).uniform_(0, 1, random);
}

Tensor randn(const Shape& shape, const TensorOptions& options) {
  return randn(shape, default_random(), options);
}

Tensor randn(const Shape& shape, Random& random, const TensorOptions& options) {
  return allocated("randn", shape, options).normal_(0, 1, random);
}

Tensor randn_like(const Tensor& x, Random& random) {
  return allocated_like("randn_like", x).normal_(0, 1, random);
}

Tensor randint(int64_t low, int64_t high, const Shape& shape, const TensorOptions& options) {
  return randint(low, high, shape, default_random(), options);
}

Tensor randint(int64_t low, int64_t high, const Shape& shape, Random& random,
               const TensorOptions& options) {
  const Tensor values = allocated("randint", shape, {.dtype = int64, .device = options.device});
  HostReads::note({static_cast<double>(low), static_cast<double>(high)});
  kernels::fill_integers(values.array(), next_draw(random), low, high);
  return values.to(options);
}

Tensor randperm(int64_t count, const TensorOptions& options) {
  return randperm(count, default_random(), options);
}

Tensor randperm(int64_t count, Random& random, const TensorOptions& options) {
  const Tensor values = allocated("randperm", {count}, {.dtype = int64});
  const std::span<int64_t> order = values.span<int64_t>();
  std::iota(order.begin(), order.end(), int64_t{0});
  const Draw draw = next_draw(random);
  for (int64_t i = count - 1; i > 0; --i) std::swap(order[i], order[draw.below(i + 1, i)]);
  return values.to(options);
}

Tensor dropout(const Tensor& x, double p, Random& random) {
  kernels::Check("dropout").floats("x", x.array());
  HostReads::note({p});
  if (p == 0) return x;
  return dropout_with(x, p, next_draw(random));
}

Tensor dropout_with(const Tensor& x, double p, const Draw& draw) {
  return record(
      "dropout", kernels::dropout(x.array(), draw, p), {x},
      [draw, p](const Array& dy, Gradients& dx) { kernels::dropout_backward(dy, draw, p, dx[0]); },
      linear_tangent([draw, p](const Tensor& v) { return dropout_with(v, p, draw); }));
}

}  // namespace tapegrad
