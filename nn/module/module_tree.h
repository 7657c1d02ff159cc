#pragma once

#include <list>

#include "tapegrad/nn/module.h"

namespace tapegrad::nn {

class Parametrization;

/// What a Module holds. It stays where it is when the module moves.
struct ModuleTree : std::enable_shared_from_this<ModuleTree> {
  enum class Role : uint8_t { parameter, buffer, unsaved_buffer };

  struct Slot {
    std::string name;
    Tensor tensor;
    Role role;
  };

  struct Child {
    std::string name;
    /// What the names of its tensors start with.
    std::string prefix;
    std::unique_ptr<Module> module;
  };

  using Visitor = std::function<void(const std::string& name, const Slot& slot)>;

  static ModuleTree& of(const Module& module) { return module.tree(); }

  /// Visits each defined tensor of the tree with its dotted name, a module's own first.
  void visit(const Visitor& visitor, const std::string& prefix = "") const;
  /// The same for one role, and a tensor that stands in several places only once.
  void visit_distinct(Role role, const Visitor& visitor) const;
  /// The distinct tensors of each of these roles in turn.
  std::vector<Tensor> tensors(std::initializer_list<Role> roles) const;

  Tensor& add_slot(Slot slot);
  void require_free(const std::string& name) const;
  void set_path(const std::string& prefix);

  std::list<Slot> slots;
  std::vector<Child> children;
  /// A WeightedLayer's, from the stored weight on. They hold no tensors, so clones share them.
  std::vector<std::shared_ptr<const Parametrization>> parametrizations;
  /// Each is held by a pointer, which is also what a handle knows it by.
  std::vector<std::shared_ptr<const ForwardHook>> hooks;
  std::vector<std::shared_ptr<const ForwardPreHook>> pre_hooks;
  /// What the names of its tensors start with. It is empty for a root.
  std::string path;
  bool training = true;
  const std::type_info* built_type = nullptr;
  std::function<std::unique_ptr<Module>()> builder;
};

/// As in "Conv2d", without namespaces.
std::string type_name(const std::type_info& type);

/// Starts to watch a new module, until it gets a parent or an optimiser.
void watch_for_stray(const std::shared_ptr<ModuleTree>& tree);

/// Warns once about each of this thread's modules that has gradients, but neither of those.
void warn_about_strays();

}  // namespace tapegrad::nn
