#include <algorithm>
#include <unordered_map>

#include "nn/module/module_tree.h"
#include "tapegrad/nn/adaptive_norm.h"
#include "tapegrad/nn/model.h"
#include "tapegrad/nn/norm.h"
#include "tapegrad/nn/recurrent.h"
#include "tapegrad/optim/optimizer.h"

namespace tapegrad::optim {
namespace {

using Slot = nn::ModuleTree::Slot;
using Share = std::vector<Tensor> MuonSplit::*;

template <class... Kinds>
bool is_any(const nn::Module& module) {
  return (... || (dynamic_cast<const Kinds*>(&module) != nullptr));
}

bool is_weight(const Slot& slot) {
  return slot.role == nn::ModuleTree::Role::parameter && slot.tensor.defined() &&
         slot.tensor.dim() >= 2 &&
         (slot.name.find("weight") != std::string::npos || slot.name.starts_with("lora_"));
}

/// Lists the modules of a tree, parents first. What an adaptive norm holds counts as the norm's.
void list_modules(const nn::Module& module, std::vector<const nn::Module*>& all) {
  if (is_any<nn::AdaLayerNorm, nn::AdaLayerNormZero>(module)) return;
  all.push_back(&module);
  for (const auto& child : nn::ModuleTree::of(module).children) list_modules(*child.module, all);
}

bool multiplies(const nn::Module* module) {
  return !is_any<nn::Embedding, nn::LayerNorm, nn::RMSNorm>(*module) &&
         std::ranges::any_of(nn::ModuleTree::of(*module).slots, is_weight);
}

Share share_of_hidden(const nn::Module& layer, const Slot& slot) {
  if (!is_weight(slot) || slot.tensor.size(0) == 1 || slot.tensor.size(1) == 1) {
    return &MuonSplit::rest;
  }
  const auto* weighted = dynamic_cast<const nn::WeightedLayer*>(&layer);
  return weighted != nullptr && weighted->output_dim() == 1 ? &MuonSplit::transposed
                                                            : &MuonSplit::hidden;
}

void find_shares(const nn::Module& network, bool takes_first,
                 std::unordered_map<const Variable*, Share>& shares) {
  if (const auto* model = dynamic_cast<const nn::Model*>(&network)) {
    for (const auto& [name, component] : model->components())
      find_shares(*component, takes_first, shares);
    return;
  }
  std::vector<const nn::Module*> modules;
  list_modules(network, modules);
  std::vector<const nn::Module*> layers;
  std::ranges::copy_if(modules, std::back_inserter(layers), multiplies);
  for (const nn::Module* module : modules) {
    for (const Slot& slot : nn::ModuleTree::of(*module).slots) {
      const bool is_first = !takes_first && multiplies(module) && module == layers.front();
      // A recurrent module is many layers, of which only one takes the input.
      const bool is_hidden = is_any<nn::Recurrent>(*module)
                                 ? !is_first || !slot.name.starts_with("weight_ih_l0")
                                 : multiplies(module) && !is_first && module != layers.back();
      // A tied weight is hidden only if it is so everywhere.
      Share& share = shares[slot.tensor.variable().get()];
      if (share == &MuonSplit::rest) continue;
      share = is_hidden ? share_of_hidden(*module, slot) : &MuonSplit::rest;
    }
  }
}

void fill_split(MuonSplit& split, const std::vector<const nn::Module*>& models, bool takes_first) {
  std::unordered_map<const Variable*, Share> shares;
  for (const nn::Module* model : models) find_shares(*model, takes_first, shares);
  for (const nn::Module* model : models) {
    for (const Tensor& parameter : model->parameters()) {
      const Share share = shares[parameter.variable().get()];
      (share != nullptr ? split.*share : split.rest).push_back(parameter);
    }
  }
}

}  // namespace

MuonSplit::MuonSplit(const nn::Module& model) { fill_split(*this, {&model}, false); }

MuonSplit::MuonSplit(const std::vector<nn::Module*>& models, bool takes_first) {
  fill_split(*this, {models.begin(), models.end()}, takes_first);
}

Optimizer muon_with_adamw(const MuonSplit& split, const MuonOptions& muon,
                          const AdamWOptions& adamw, const StepOptions& step) {
  Optimizer optimizer(split.rest, AdamWRule(adamw), step);
  if (!split.hidden.empty()) optimizer.add_param_group(split.hidden, MuonRule(muon));
  if (!split.transposed.empty()) optimizer.add_param_group(split.transposed, MuonRule(muon, 1));
  return optimizer;
}

}  // namespace tapegrad::optim
