#include "nn/module/module_tree.h"

#include <algorithm>
#include <ranges>
#include <unordered_set>

#include "autograd/recording.h"
#include "core/check.h"

namespace tapegrad::nn {

void ModuleTree::visit(const Visitor& visitor, const std::string& prefix) const {
  for (const Slot& slot : slots) {
    // Unlike defined(), array() refuses a tensor that was moved away.
    if (slot.tensor.array()) visitor(prefix + slot.name, slot);
  }
  for (const Child& child : children) of(*child.module).visit(visitor, prefix + child.prefix);
}

void ModuleTree::visit_distinct(Role role, const Visitor& visitor) const {
  std::unordered_set<const Variable*> seen;
  visit([&](const std::string& name, const Slot& slot) {
    if (slot.role == role && seen.insert(slot.tensor.variable().get()).second) visitor(name, slot);
  });
}

std::vector<Tensor> ModuleTree::tensors(std::initializer_list<Role> roles) const {
  std::vector<Tensor> all;
  for (const Role role : roles) {
    visit_distinct(role,
                   [&](const auto& /*name*/, const Slot& slot) { all.push_back(slot.tensor); });
  }
  return all;
}

void ModuleTree::require_free(const std::string& name) const {
  require(!name.empty() && name.find_first_of("./") == std::string::npos,
          "Module: a name must not be empty or hold '.' or '/', but got \"{}\"", name);
  const auto taken = [&](const Slot& slot) { return slot.name == name && slot.tensor.defined(); };
  require(
      std::ranges::none_of(slots, taken) && std::ranges::count(children, name, &Child::name) == 0,
      "Module: the name \"{}\" was already added", name);
}

Tensor& ModuleTree::add_slot(Slot slot) {
  require_free(slot.name);
  if (slot.tensor.defined()) slot.tensor.set_name(path + slot.name);
  return slots.emplace_back(std::move(slot)).tensor;
}

void ModuleTree::set_path(const std::string& prefix) {
  path = prefix;
  // Backwards, so that a tied weight keeps its first name.
  for (const auto& child : std::views::reverse(children)) {
    of(*child.module).set_path(path + child.prefix);
  }
  for (const Slot& slot : slots) {
    if (slot.tensor.defined()) slot.tensor.set_name(path + slot.name);
  }
}

namespace {

thread_local std::vector<std::weak_ptr<ModuleTree>> watched;

/// Whether nothing more is to be learnt about the module.
bool examine(const ModuleTree& tree) {
  bool optimized = false;
  std::string example;
  tree.visit([&](const std::string& name, const ModuleTree::Slot& slot) {
    optimized |= slot.tensor.variable()->is_optimized;
    const Array& gradient = slot.tensor.variable()->grad;
    if (gradient && example.empty()) example = text("{} {}", name, gradient);
  });
  if (optimized) return true;
  if (example.empty()) return false;
  warn(
      text("a {} with {} gets gradients, but no optimiser holds its parameters; if it is a child, "
           "register it with add(), and if it is not to learn, call requires_grad_(false)",
           tree.built_type != nullptr ? type_name(*tree.built_type) : "module", example));
  return true;
}

bool is_settled(const std::shared_ptr<ModuleTree>& tree) { return !tree || !tree->path.empty(); }

}  // namespace

void watch_for_stray(const std::shared_ptr<ModuleTree>& tree) {
  std::erase_if(watched, [](const auto& weak) { return is_settled(weak.lock()); });
  watched.push_back(tree);
}

void warn_about_strays() {
  std::erase_if(watched, [](const auto& weak) {
    const std::shared_ptr<ModuleTree> tree = weak.lock();
    return is_settled(tree) || examine(*tree);
  });
}

}  // namespace tapegrad::nn
