#include "tapegrad/autograd/ops.h"
#include "tapegrad/nn/weighted.h"

namespace tapegrad::nn {
namespace {

constexpr int first_power_iterations = 15;

Tensor as_matrix(const WeightedLayer& layer, const Tensor& weight) {
  return weight.transpose(0, layer.output_dim()).flatten(1);
}

/// One step towards the first singular vectors.
void power_iteration(const Tensor& matrix, const Tensor& left, const Tensor& right) {
  const Tensor new_right = normalize(matmul(left, matrix), 0);
  left.copy_(normalize(matmul(matrix, new_right), 0));
  right.copy_(new_right);
}

}  // namespace

std::vector<Parametrization::Part> WeightNorm::start(const WeightedLayer& /*layer*/,
                                                     const Tensor& weight) const {
  Shape shape = Shape::filled(weight.dim(), 1);
  shape[0] = weight.size(0);
  const Tensor lengths = norm(weight.flatten(1), 1).reshape(shape);
  // A filter of zeros has no direction. Without one, no gradient could ever move it.
  Random random;
  const Tensor directions = where(lengths > 0, weight, randn_like(weight, random));
  return {{"weight_g", empty(shape, weight.options()).copy_(lengths)},
          {"weight_v", empty_like(weight).copy_(directions), Role::weight}};
}

Tensor WeightNorm::apply(const WeightedLayer& layer, const Tensor& weight) const {
  return tapegrad::weight_norm(weight, layer.part("weight_g"));
}

std::vector<Parametrization::Part> SpectralNorm::start(const WeightedLayer& layer,
                                                       const Tensor& weight) const {
  const Tensor matrix = as_matrix(layer, weight);
  const Tensor left = empty({matrix.size(0)}, weight.options()).normal_();
  const Tensor right = empty({matrix.size(1)}, weight.options());
  for (int i = 0; i < first_power_iterations; ++i) power_iteration(matrix, left, right);
  return {{"weight_orig", weight, Role::weight},
          {"weight_u", left, Role::buffer},
          {"weight_v", right, Role::buffer}};
}

Tensor SpectralNorm::apply(const WeightedLayer& layer, const Tensor& weight) const {
  // The vectors are cloned because the next forward may write them before this one's backward.
  const Tensor product = matmul(as_matrix(layer, weight), layer.part("weight_v").clone());
  return weight / sum(layer.part("weight_u").clone() * product).clamp(1e-12);
}

void SpectralNorm::refine(const WeightedLayer& layer, const Tensor& weight) const {
  power_iteration(as_matrix(layer, weight), layer.part("weight_u"), layer.part("weight_v"));
}

void remove_weight_norm(Module& module) {
  module.apply<WeightedLayer>([](WeightedLayer& layer) { layer.fold(typeid(WeightNorm)); });
}

void remove_spectral_norm(Module& module) {
  module.apply<WeightedLayer>([](WeightedLayer& layer) { layer.fold(typeid(SpectralNorm)); });
}

}  // namespace tapegrad::nn
