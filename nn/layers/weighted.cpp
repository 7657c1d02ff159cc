#include "tapegrad/nn/weighted.h"

#include <cmath>

#include "core/check.h"
#include "tapegrad/autograd/ops.h"
#include "tapegrad/autograd/record.h"
#include "tapegrad/autograd/tape.h"
#include "tapegrad/kernels/copy.h"

namespace tapegrad::nn {
namespace {

constexpr int first_power_iterations = 15;

Tensor copy_of(const Tensor& x) { return Tensor(kernels::clone(x.array())); }

/// Writes g and v such that g v / |v| is `weight`.
void decompose(const Tensor& weight, const Tensor& g, const Tensor& v) {
  const NoGrad paused;
  const Tensor lengths = norm(weight.reshape({weight.size(0), -1}), 1).reshape(g.shape());
  // A filter of zeros has no direction. Without one, no gradient could ever move it.
  Random directions;
  const Tensor values = where(lengths > 0, weight, randn_like(weight, directions));
  v.copy_(values);
  g.copy_(lengths);
}

Tensor as_matrix(const Tensor& weight, int output_dim) {
  return weight.transpose(0, output_dim).flatten(1);
}

/// One step of power iteration towards the first singular vectors.
void refine(const Tensor& weight, int output_dim, const Tensor& left, const Tensor& right) {
  const Tape aside;  // A checkpoint's rerun skips this, so it must not count among its ops.
  const Tensor matrix = as_matrix(weight.detach(), output_dim);
  const Tensor new_right = normalize(matmul(copy_of(left), matrix), 0);
  left.copy_(normalize(matmul(matrix, new_right), 0));
  right.copy_(new_right);
}

}  // namespace

void WeightedLayer::initialize(const Shape& shape, const Shape& order, int64_t bias_size) {
  const double bound = 1 / std::sqrt(static_cast<double>(shape.slice(1, shape.size()).numel()));
  weight =
      Tensor(Array::empty(shape, order, float32, cpu)).uniform_(-bound, bound).requires_grad_();
  if (bias_size > 0) bias = empty({bias_size}).uniform_(-bound, bound).requires_grad_();
  name_tensors();
}

Tensor WeightedLayer::effective_weight() const {
  if (weight_g.defined()) return tapegrad::weight_norm(weight_v, weight_g);
  return weight_orig.defined() ? spectral_weight() : weight;
}

Tensor WeightedLayer::next_weight() const {
  if (training() && weight_orig.defined() && !is_rerun()) {
    refine(weight_orig, output_dim_, left_vector_, right_vector_);
  }
  return effective_weight();
}

Tensor WeightedLayer::spectral_weight() const {
  // The vectors are cloned because the next forward may write them before this one's backward.
  const Tensor product = matmul(as_matrix(weight_orig, output_dim_), right_vector_.clone());
  return weight_orig / sum(left_vector_.clone() * product).clamp(1e-12);
}

void WeightedLayer::set_weight(const Tensor& values) {
  const Tensor& stored = weight_g.defined()      ? weight_v
                         : weight_orig.defined() ? weight_orig
                                                 : weight;
  require(values.defined() && values.shape() == stored.shape(),
          "set_weight: the values must be {}, but are {}", stored.shape(), values.array());
  stored.copy_(values.detach());
  if (weight_g.defined()) decompose(weight_v.detach(), weight_g, weight_v);
  if (weight_orig.defined()) estimate_singular_vectors();
}

void WeightedLayer::add_weight_norm() {
  require(weight.defined(), "weight_norm: the layer's weight is already normalised");
  Shape lengths = Shape::filled(weight.dim(), 1);
  lengths[0] = weight.size(0);
  weight_g = empty(lengths, weight.options()).requires_grad_(weight.requires_grad());
  weight_v = empty_like(weight).requires_grad_(weight.requires_grad());
  decompose(std::exchange(weight, {}), weight_g, weight_v);
  name_tensors();
}

void WeightedLayer::add_spectral_norm() {
  require(weight.defined(), "spectral_norm: the layer's weight is already normalised");
  weight_orig = std::exchange(weight, {});
  left_vector_ = empty({weight_orig.size(output_dim_)}, weight_orig.options());
  right_vector_ = empty({weight_orig.numel() / left_vector_.numel()}, weight_orig.options());
  estimate_singular_vectors();
  name_tensors();
}

void WeightedLayer::estimate_singular_vectors() {
  left_vector_.normal_();
  for (int i = 0; i < first_power_iterations; ++i) {
    refine(weight_orig, output_dim_, left_vector_, right_vector_);
  }
}

void WeightedLayer::remove_norm() {
  if (weight.defined()) return;
  const NoGrad paused;
  const Tensor& stored = weight_g.defined() ? weight_v : weight_orig;
  weight = empty_like(stored).copy_(effective_weight()).requires_grad_(stored.requires_grad());
  weight_g = weight_v = weight_orig = left_vector_ = right_vector_ = {};
  name_tensors();
}

void remove_weight_norm(Module& module) {
  module.apply<WeightedLayer>([](WeightedLayer& layer) {
    if (layer.weight_g.defined()) layer.remove_norm();
  });
}

void remove_spectral_norm(Module& module) {
  module.apply<WeightedLayer>([](WeightedLayer& layer) {
    if (layer.weight_orig.defined()) layer.remove_norm();
  });
}

}  // namespace tapegrad::nn
