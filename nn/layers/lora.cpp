#include "tapegrad/nn/lora.h"

#include <cmath>

#include "autograd/scoped_value.h"
#include "nn/module/borrowed_random.h"
#include "nn/module/module_tree.h"
#include "nn/sizes.h"
#include "tapegrad/autograd/ops.h"
#include "tapegrad/autograd/tape.h"
#include "tapegrad/nn/weighted.h"

namespace tapegrad::nn {
namespace {

thread_local bool adapters_are_off = false;

class Lora : public Parametrization {
 public:
  Lora(int64_t rank, double scale) : rank_(rank), scale_(scale) {}

  std::vector<Part> start(const WeightedLayer& /*layer*/, const Tensor& weight) const override {
    const int64_t columns = weight.numel() / weight.size(0);
    const double bound = 1 / std::sqrt(static_cast<double>(columns));
    return {{"lora_A", empty({rank_, columns}, weight.options()).uniform_(-bound, bound)},
            {"lora_B", zeros({weight.size(0), rank_}, weight.options())},
            {"lora_scale", full({}, scale_, weight.options()), Role::buffer}};
  }

  Tensor apply(const WeightedLayer& layer, const Tensor& weight) const override {
    if (adapters_are_off) return weight;
    const Tensor scaled = layer.part("lora_B") * layer.part("lora_scale");
    return weight + matmul(scaled, layer.part("lora_A")).view(weight.shape());
  }

 private:
  int64_t rank_;
  double scale_;
};

/// The weighted layers of a tree, by what the names of their tensors start with.
std::map<std::string, WeightedLayer*> weighted_layers(Module& module, const std::string& prefix) {
  std::map<std::string, WeightedLayer*> layers;
  if (auto* layer = dynamic_cast<WeightedLayer*>(&module)) layers[prefix] = layer;
  for (const auto& child : ModuleTree::of(module).children) {
    layers.merge(weighted_layers(*child.module, prefix + child.prefix));
  }
  return layers;
}

void adapt(Module& module, const std::vector<std::pair<WeightedLayer*, Lora>>& adapters) {
  for (const auto& [layer, lora] : adapters) layer->parametrize(lora);
  module.requires_grad_(false);
  module.apply<WeightedLayer>([](const WeightedLayer& layer) {
    if (!layer.has(typeid(Lora))) return;
    for (const char* name : {"lora_A", "lora_B"}) layer.part(name).requires_grad_();
  });
}

/// The adapter that `state` holds for a layer, which must be whole and fit.
Lora stored_adapter(const StateDict& state, const std::string& prefix, const WeightedLayer& layer) {
  const auto stored = [&](const char* name) {
    const auto found = state.find(prefix + name);
    require(found != state.end() && found->second.defined(),
            "add_lora_from: the state has part of an adapter, but no {}{}", prefix, name);
    return found->second;
  };
  const Tensor a = layer.has(typeid(Lora)) ? layer.part("lora_A") : stored("lora_A");
  const int64_t rank = a.dim() > 0 && a.numel() > 0 ? a.size(0) : 1;
  const Shape weight = layer.effective_weight().shape();
  for (const auto& [name, shape] : {std::pair{"lora_A", Shape{rank, weight.numel() / weight[0]}},
                                    {"lora_B", Shape{weight[0], rank}},
                                    {"lora_scale", Shape{}}}) {
    require(stored(name).shape() == shape, "add_lora_from: {}{} must be {}, but is {}", prefix,
            name, shape, stored(name).shape());
  }
  return {rank, stored("lora_scale").item()};
}

}  // namespace

void add_lora(Module& module, const LoraOptions& options) {
  const auto rank = static_cast<double>(positive("add_lora", "rank", options.rank));
  const double alpha = options.alpha.value_or(rank);
  require(alpha > 0 && std::isfinite(alpha), "add_lora: alpha must be above 0, but is {}", alpha);
  std::vector<std::pair<WeightedLayer*, Lora>> adapters;
  for (const auto& [prefix, layer] : weighted_layers(module, "")) {
    const std::string name = prefix.substr(0, prefix.size() - 1);
    if (options.filter && !options.filter(name)) continue;
    require(!layer->has(typeid(Lora)), "add_lora: {}lora_A exists already; merge_lora() first",
            prefix);
    adapters.emplace_back(layer, Lora(options.rank, alpha / rank));
  }
  require(!adapters.empty(), "add_lora: the {} has no Linear, Embedding or convolution{}",
          type_name(typeid(module)), options.filter ? " that the filter accepts" : "");
  adapt(module, adapters);
}

void add_lora_from(Module& module, const StateDict& state) {
  const NoGrad paused;
  const auto layers = weighted_layers(module, "");
  std::map<std::string, WeightedLayer*> adapted;
  for (const auto& [key, values] : state) {
    const std::string prefix = key.substr(0, key.rfind("lora_"));
    const std::string name = key.substr(prefix.size());
    if (name != "lora_A" && name != "lora_B" && name != "lora_scale") continue;
    require(layers.contains(prefix), "add_lora_from: {} belongs to no weighted layer of the {}",
            key, type_name(typeid(module)));
    adapted.insert(*layers.find(prefix));
  }
  std::vector<std::pair<WeightedLayer*, Lora>> adapters;
  for (const auto& [prefix, layer] : adapted) {
    const Lora lora = stored_adapter(state, prefix, *layer);
    if (!layer->has(typeid(Lora))) adapters.emplace_back(layer, lora);
  }
  // Values that are about to be overwritten should not move the caller's random stream.
  const BorrowedRandom random;
  if (!adapters.empty()) adapt(module, adapters);
}

void merge_lora(Module& module) {
  module.apply<WeightedLayer>([](WeightedLayer& layer) { layer.fold(typeid(Lora)); });
}

Tensor without_lora(const std::function<Tensor()>& function) {
  const NoGrad paused;
  const ScopedValue off(adapters_are_off, true);
  return function();
}

StateDict merged_lora(StateDict state) {
  const NoGrad paused;
  for (const auto& [key, a] : StateDict(state)) {
    if (!key.ends_with("lora_A")) continue;
    const std::string prefix = key.substr(0, key.rfind("lora_A"));
    const auto take = [&](const char* name) {
      const auto entry = state.extract(prefix + name);
      require(!entry.empty(), "merged_lora: the state has {}, but no {}{}", key, prefix, name);
      return entry.mapped();
    };
    const Tensor change = matmul(take("lora_B") * take("lora_scale"), take("lora_A"));
    const char* name = state.contains(prefix + "weight_v") ? "weight_v" : "weight";
    if (state.contains(prefix + "weight_orig")) name = "weight_orig";
    const Tensor weight = take(name);
    state[prefix + name] = weight + change.view(weight.shape());
  }
  return state;
}

}  // namespace tapegrad::nn
