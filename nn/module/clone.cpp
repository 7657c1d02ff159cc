#include <unordered_map>
#include <unordered_set>

#include "core/check.h"
#include "nn/module/borrowed_random.h"
#include "nn/module/module_tree.h"
#include "tapegrad/kernels/copy.h"

namespace tapegrad::nn {
namespace {

/// Gives a newly built tree the state of an original, and whatever was added to that since.
class Mirror {
 public:
  void copy(const ModuleTree& from, ModuleTree& to) {
    differs_unless(
        to.slots.size() <= from.slots.size() && to.children.size() <= from.children.size(),
        from.path);
    to.training = from.training;
    to.parametrizations = from.parametrizations;
    auto target = to.slots.begin();
    for (const ModuleTree::Slot& slot : from.slots) {
      if (target == to.slots.end() || target->name != slot.name) {
        target = to.slots.insert(target, {slot.name, {}, slot.role});
      }
      copy(slot.tensor, target++->tensor, from.path + slot.name);
    }
    if (target != to.slots.end()) differs_unless(false, from.path + target->name);
    for (size_t i = 0; i < from.children.size(); ++i) {
      const auto& [name, prefix, child] = from.children[i];
      if (i == to.children.size()) to.children.emplace_back(name, prefix, rebuilt(*child));
      const Module& original = *child;
      const Module& twin = *to.children[i].module;
      differs_unless(to.children[i].name == name && typeid(twin) == typeid(original),
                     from.path + name);
      copy(ModuleTree::of(original), ModuleTree::of(twin));
    }
  }

  static std::unique_ptr<Module> rebuilt(const Module& module) {
    const ModuleTree& tree = ModuleTree::of(module);
    require(tree.builder && *tree.built_type == typeid(module),
            "clone: {0} takes arguments; call remember<{0}>(arguments...) in its constructor",
            type_name(typeid(module)));
    return tree.builder();
  }

 private:
  static void differs_unless(bool same, const std::string& place) {
    require(same, "clone: the constructor built another structure this time, at \"{}\"", place);
  }

  void copy(const Tensor& from, Tensor& to, const std::string& name) {
    if (!from.defined()) {
      to = {};
      return;
    }
    differs_unless(!to.defined() || to.shape() == from.shape(), name);
    const auto [twin, is_first] = twins_.try_emplace(from.variable().get());
    if (is_first) {
      // The new handle is kept where that is possible, in case the module holds a copy of it.
      const bool reusable =
          to.defined() && !to.is_same(from) && !used_.contains(to.variable().get());
      const Array values = kernels::clone(from.array());
      if (reusable) to.set_array(values);
      twin->second = reusable ? to : Tensor(values);
      twin->second.requires_grad_(from.requires_grad());
      used_.insert(twin->second.variable().get());
    }
    to = twin->second;
  }

  std::unordered_map<const Variable*, Tensor> twins_;
  std::unordered_set<const Variable*> used_;
};

}  // namespace

void Module::set_builder(const std::type_info& type, Builder builder) {
  tree().built_type = &type;
  tree().builder = std::move(builder);
}

bool Module::remembers(const std::type_info& type) const {
  return tree().builder && *tree().built_type == type;
}

std::unique_ptr<Module> Module::cloned(const std::type_info& type, const Builder& builder) const {
  require(type == typeid(*this), "clone: the module is a {}, but was passed as a {}",
          type_name(typeid(*this)), type_name(type));
  // Initial weights that are overwritten at once should not move the caller's random stream.
  const BorrowedRandom random;
  std::unique_ptr<Module> twin = builder ? builder() : Mirror::rebuilt(*this);
  Mirror().copy(tree(), twin->tree());
  twin->name_tensors();
  return twin;
}

}  // namespace tapegrad::nn
