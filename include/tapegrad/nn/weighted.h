#pragma once

#include <string_view>

#include "tapegrad/nn/module.h"

namespace tapegrad::nn {

class WeightedLayer;

/// One stage on the way from the weight that a layer stores to the one that it applies. It holds
/// only options: its tensors are the layer's, which saves, moves and clones them.
class Parametrization {
 public:
  /// A `weight` is a parameter that is stored in place of the layer's plain weight.
  enum class Role : uint8_t { parameter, buffer, weight };

  struct Part {
    std::string name;
    Tensor values;
    Role role = Role::parameter;
  };

  virtual ~Parametrization() = default;

  /// The tensors that it adds, with their first values. Parameters are frozen if the weight is.
  virtual std::vector<Part> start(const WeightedLayer& /*layer*/, const Tensor& /*weight*/) const {
    return {};
  }
  /// The next stage's weight, from `weight` and what `layer.part(name)` gives.
  virtual Tensor apply(const WeightedLayer& layer, const Tensor& weight) const = 0;
  /// Updates its buffers, before each forward in training mode.
  virtual void refine(const WeightedLayer& /*layer*/, const Tensor& /*weight*/) const {}

 private:
  friend WeightedLayer;

  std::vector<std::pair<std::string, Role>> parts_;
};

/// A layer whose weight can be parametrised: Linear, Embedding and the convolutions.
class WeightedLayer : public Layer {
 public:
  /// The weight that the layer applies, whether it is stored or computed.
  Tensor effective_weight() const { return staged_weight(false); }
  /// The same for use in a forward, which in training mode refines the parametrisations first.
  Tensor next_weight() const { return staged_weight(true); }
  /// Stores these values, and starts each parametrisation anew from them.
  void set_weight(const Tensor& values) const;

  /// Puts a stage next to the stored weight, so that what the earlier ones ensure still holds. Call
  /// it before an optimiser takes the parameters.
  template <std::derived_from<Parametrization> P>
  void parametrize(P stage) {
    prepend(std::make_unique<P>(std::move(stage)));
  }
  /// Whether it has a stage of this type.
  bool has(const std::type_info& type) const;
  /// Folds that stage, if there is one, and all that were added since into the stored weight.
  void fold(const std::type_info& type);
  /// A tensor that a parametrisation has added, such as "weight_g".
  Tensor& part(std::string_view name) const;

  /// The weight's dimension that counts the outputs.
  int output_dim() const { return output_dim_; }

  /// Undefined under weight or spectral norm, so that nothing can be written to it in vain.
  Tensor& weight = add_parameter("weight", {});
  Tensor& bias = add_parameter("bias", {});

 protected:
  explicit WeightedLayer(int output_dim = 0) : output_dim_(output_dim) {}

  /// Starts the weight, and a bias of `bias_size` unless that is 0, as PyTorch does.
  void initialize(const Shape& shape, const Shape& order, int64_t bias_size);

 private:
  Tensor& stored_weight() const;
  Tensor staged_weight(bool is_forward) const;
  void prepend(const std::shared_ptr<Parametrization>& stage);

  int output_dim_;
};

/// Trains the length and the direction of each filter apart, as `weight_g` and `weight_v`.
class WeightNorm : public Parametrization {
  std::vector<Part> start(const WeightedLayer& layer, const Tensor& weight) const override;
  Tensor apply(const WeightedLayer& layer, const Tensor& weight) const override;
};

/// Divides `weight_orig` by its largest singular value, as `weight_u` and `weight_v` estimate it.
class SpectralNorm : public Parametrization {
  std::vector<Part> start(const WeightedLayer& layer, const Tensor& weight) const override;
  Tensor apply(const WeightedLayer& layer, const Tensor& weight) const override;
  void refine(const WeightedLayer& layer, const Tensor& weight) const override;
};

/// As in `Conv1d& conv = add("conv", weight_norm(Conv1d(8, 8, 7)));`.
template <std::derived_from<WeightedLayer> M>
M weight_norm(M layer) {
  layer.parametrize(WeightNorm());
  return layer;
}

template <std::derived_from<WeightedLayer> M>
M spectral_norm(M layer) {
  layer.parametrize(SpectralNorm());
  return layer;
}

// These fold the norm into a plain weight in each layer of the tree that has it.

void remove_weight_norm(Module& module);
void remove_spectral_norm(Module& module);

}  // namespace tapegrad::nn
