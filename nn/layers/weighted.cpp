#include "tapegrad/nn/weighted.h"

#include <algorithm>
#include <cmath>

#include "core/check.h"
#include "nn/module/module_tree.h"
#include "tapegrad/autograd/ops/factories.h"
#include "tapegrad/autograd/record.h"
#include "tapegrad/autograd/tape.h"

namespace tapegrad::nn {
namespace {

const std::type_info& type_of(const Parametrization& stage) { return typeid(stage); }

}  // namespace

void WeightedLayer::initialize(const Shape& shape, const Shape& order, int64_t bias_size) {
  const double bound = 1 / std::sqrt(static_cast<double>(shape.slice(1, shape.size()).numel()));
  weight =
      Tensor(Array::empty(shape, order, float32, cpu)).uniform_(-bound, bound).requires_grad_();
  if (bias_size > 0) bias = empty({bias_size}).uniform_(-bound, bound).requires_grad_();
  name_tensors();
}

Tensor& WeightedLayer::part(std::string_view name) const {
  for (ModuleTree::Slot& slot : ModuleTree::of(*this).slots) {
    if (slot.name == name && slot.tensor.defined()) return slot.tensor;
  }
  fail("{}: none of its parametrisations has added a {}", type_name(typeid(*this)), name);
}

Tensor& WeightedLayer::stored_weight() const {
  for (const auto& stage : ModuleTree::of(*this).parametrizations) {
    for (const auto& [name, role] : stage->parts_) {
      if (role == Parametrization::Role::weight) return part(name);
    }
  }
  return weight;
}

Tensor WeightedLayer::staged_weight(bool is_forward) const {
  Tensor values = stored_weight();
  for (const auto& stage : ModuleTree::of(*this).parametrizations) {
    if (is_forward && training() && !is_rerun()) {
      const Tape aside;  // A checkpoint's rerun skips this, so it must not count among its ops.
      stage->refine(*this, values.detach());
    }
    values = stage->apply(*this, values);
  }
  return values;
}

void WeightedLayer::set_weight(const Tensor& values) const {
  const Tensor& stored = stored_weight();
  require(values.defined() && values.shape() == stored.shape(),
          "set_weight: the values must be {}, but are {}", stored.shape(), values.array());
  const NoGrad paused;
  stored.copy_(values.detach());
  for (const auto& stage : ModuleTree::of(*this).parametrizations) {
    for (const auto& fresh : stage->start(*this, stored)) part(fresh.name).copy_(fresh.values);
  }
}

void WeightedLayer::prepend(const std::shared_ptr<Parametrization>& stage) {
  using Role = Parametrization::Role;
  ModuleTree& own = ModuleTree::of(*this);
  const NoGrad paused;
  const bool is_trained = stored_weight().requires_grad();
  const std::vector<Parametrization::Part> parts = stage->start(*this, stored_weight());
  for (const auto& [name, values, role] : parts) {
    require(role != Role::weight || weight.defined(),
            "parametrize: {} needs a plain weight, but that is already stored as {}",
            type_name(type_of(*stage)), stored_weight().name());
    require(values.defined(), "parametrize: {} is undefined", name);
    own.require_free(name);
  }
  for (const auto& [name, values, role] : parts) {
    if (role == Role::weight) weight = {};
    if (role == Role::buffer) {
      add_buffer(name, values);
    } else {
      add_parameter(name, values).requires_grad_(is_trained);
    }
    // Before the bias, where the weight is.
    own.slots.splice(std::ranges::find(own.slots, "bias", &ModuleTree::Slot::name), own.slots,
                     std::prev(own.slots.end()));
    stage->parts_.emplace_back(name, role);
  }
  own.parametrizations.insert(own.parametrizations.begin(), stage);
}

bool WeightedLayer::has(const std::type_info& type) const {
  return std::ranges::any_of(ModuleTree::of(*this).parametrizations,
                             [&](const auto& stage) { return type_of(*stage) == type; });
}

void WeightedLayer::fold(const std::type_info& type) {
  auto& stages = ModuleTree::of(*this).parametrizations;
  const NoGrad paused;
  while (has(type)) {
    // A new tensor, since the stored one may be tied to another layer's.
    const Tensor stored = stored_weight();
    const Tensor folded = empty_like(stored).copy_(stages.front()->apply(*this, stored));
    for (const auto& [name, role] : stages.front()->parts_) part(name) = {};
    stages.erase(stages.begin());
    stored_weight() = folded.requires_grad_(stored.requires_grad());
  }
  name_tensors();
}

}  // namespace tapegrad::nn
