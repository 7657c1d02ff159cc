#include "tapegrad/nn/module.h"

#include <algorithm>

#include "autograd/host_reads.h"
#include "core/check.h"
#include "nn/module/module_tree.h"
#include "tapegrad/kernels/copy.h"

namespace tapegrad::nn {
namespace {

using Role = ModuleTree::Role;
using Slot = ModuleTree::Slot;

/// Converts every tensor before it replaces any, so that running out of memory changes nothing.
void convert(const ModuleTree& tree, const std::function<Array(const Array&)>& conversion) {
  std::vector<std::pair<Tensor, Array>> results;
  for (const Tensor& tensor : tree.tensors({Role::parameter, Role::buffer, Role::unsaved_buffer})) {
    results.emplace_back(tensor, conversion(tensor.array()));
  }
  for (const auto& [tensor, array] : results) {
    if (array.storage() != tensor.array().storage()) tensor.set_array(array);
  }
}

}  // namespace

Module::Module() : tree_(std::make_shared<ModuleTree>()) { watch_for_stray(tree_); }
Module::Module(Module&& other) noexcept : was_moved_(std::exchange(other.was_moved_, true)) {
  tree_ = other.tree_;
}

Module::~Module() = default;

void Module::require_not_moved() const {
  require(!was_moved_,
          "Module: this module was moved away; use the one that it was moved to, or the reference "
          "that add() returned");
}

ModuleTree& Module::tree() const {
  require_not_moved();
  return *tree_;
}

Module& Module::adopt(std::string name, std::unique_ptr<Module> child) {
  tree().require_free(name);
  const std::string prefix = name + ".";
  child->tree().set_path(tree().path + prefix);
  if (!training()) child->eval();
  return *tree().children.emplace_back(std::move(name), prefix, std::move(child)).module;
}

Tensor& Module::add_parameter(std::string name, const Tensor& value) {
  require(!value.defined() || is_floating(value.dtype()),
          "add_parameter: \"{}\" must hold floats, but is {}; use add_buffer", name, value.dtype());
  if (value.defined()) value.requires_grad_();
  Tensor& own =
      tree().add_slot({.name = std::move(name), .tensor = value, .role = Role::parameter});
  own.is_parameter_ = true;
  return own;
}

Tensor& Module::add_buffer(std::string name, const Tensor& value, const BufferOptions& options) {
  const Role role = options.persistent ? Role::buffer : Role::unsaved_buffer;
  return tree().add_slot({.name = std::move(name), .tensor = value, .role = role});
}

size_t Module::child_count() const { return tree().children.size(); }

Module& Module::child(size_t index) const {
  require(index < child_count(), "{}: there is no entry {} among {}", type_name(typeid(*this)),
          index, child_count());
  return *tree().children[index].module;
}

std::string Module::path() const {
  const std::string& prefix = tree().path;
  return prefix.substr(0, prefix.empty() ? 0 : prefix.size() - 1);
}

Module& Module::find(const std::string& path) {
  if (path.empty()) return *this;
  const std::string name = path.substr(0, path.find('.'));
  std::string names;
  for (const ModuleTree::Child& child : tree().children) {
    if (child.name == name)
      return child.module->find(path.substr(std::min(name.size() + 1, path.size())));
    names += (names.empty() ? "" : ", ") + child.name;
  }
  fail("submodule: there is no \"{}{}\"; the children there are: {}", tree().path, name,
       names.empty() ? "none" : names);
}

void Module::refuse_as(const std::type_info& type) const {
  fail("submodule: \"{}\" is a {}, which is no {}", path(), type_name(typeid(*this)),
       type_name(type));
}

void Module::name_tensors() const { tree().set_path(tree().path); }

std::vector<std::pair<std::string, Tensor>> Module::named_parameters() const {
  std::vector<std::pair<std::string, Tensor>> all;
  tree().visit_distinct(Role::parameter, [&](const std::string& name, const Slot& slot) {
    all.emplace_back(name, slot.tensor);
  });
  return all;
}

std::vector<Tensor> Module::parameters() const { return tree().tensors({Role::parameter}); }

std::vector<Tensor> Module::buffers() const {
  return tree().tensors({Role::buffer, Role::unsaved_buffer});
}

int64_t Module::parameter_count() const {
  int64_t count = 0;
  for (const Tensor& parameter : parameters()) count += parameter.numel();
  return count;
}

void Module::apply(const std::function<void(Module&)>& function) {
  for (size_t i = 0; i < child_count(); ++i) child(i).apply(function);
  function(*this);
}

void Module::train(bool training) {
  apply([&](const Module& module) { module.tree().training = training; });
}

bool Module::training() const {
  HostReads::note_mode({tree_, &tree().training});
  return tree().training;
}

// NOLINTNEXTLINE(readability-make-member-function-const): a const model must not change.
void Module::requires_grad_(bool required) {
  for (const Tensor& parameter : parameters()) parameter.requires_grad_(required);
}

// NOLINTNEXTLINE(readability-make-member-function-const): a const model must not change.
void Module::zero_grad() {
  for (const Tensor& parameter : parameters()) parameter.zero_grad();
}

void Module::freeze() {
  eval();
  zero_grad();
  requires_grad_(false);
}

void Module::to(Device device) {
  convert(tree(), [&](const Array& values) { return kernels::to(values, device); });
}

void Module::to(Dtype dtype) {
  require(is_floating(dtype), "Module::to: takes a float type, but got {}", dtype);
  convert(tree(), [&](const Array& values) {
    return is_floating(values.dtype()) ? kernels::to(values, dtype) : values;
  });
}

}  // namespace tapegrad::nn
