#include "nn/module/state_dict.h"

#include <algorithm>
#include <unordered_set>

#include "core/check.h"
#include "nn/module/module_tree.h"
#include "tapegrad/kernels/copy.h"

namespace tapegrad::nn {
namespace {

/// As in "; missing: a, b, c and 4 more".
std::string listed(std::string_view label, const std::vector<std::string>& names) {
  constexpr size_t most = 5;
  std::string list;
  for (size_t i = 0; i < std::min(names.size(), most); ++i) {
    list += (i == 0 ? text("; {}: ", label) : ", ") + names[i];
  }
  return names.size() > most ? text("{} and {} more", list, names.size() - most) : list;
}

}  // namespace

LoadResult compare_states(std::string_view op, const StateDict& target, const StateDict& source,
                          const LoadOptions& options) {
  LoadResult result;
  for (const auto& [name, tensor] : target) {
    if (!source.contains(name)) result.missing.push_back(name);
  }
  for (const auto& [name, given] : source) {
    const auto found = target.find(name);
    if (found == target.end()) {
      result.unexpected.push_back(name);
      continue;
    }
    require(given.defined(), "{}: {} is an undefined tensor", op, name);
    const Shape& shape = found->second.shape();
    if (given.shape() == shape) continue;
    require(options.skip_mismatched, "{}: {} must be {}, but is {}", op, name, shape,
            given.shape());
    result.mismatched.push_back(name);
  }
  require(!options.strict || (result.missing.empty() && result.unexpected.empty()),
          "{}: the names differ{}{}", op, listed("missing", result.missing),
          listed("unexpected", result.unexpected));
  return result;
}

void copy_state(const StateDict& target, const StateDict& source) {
  std::unordered_set<const Storage*> written;
  for (const auto& [name, tensor] : target) written.insert(tensor.array().storage().get());

  // A source that is itself a target, as when two layers swap weights, is read before any write.
  std::vector<std::pair<Array, Tensor>> copies;
  for (const auto& [name, given] : source) {
    const auto found = target.find(name);
    if (found == target.end() || found->second.shape() != given.shape()) continue;
    const Array& values = given.array();
    copies.emplace_back(written.contains(values.storage().get()) ? kernels::clone(values) : values,
                        found->second);
  }
  for (const auto& [values, tensor] : copies) tensor.copy_(Tensor(values));
}

StateDict Module::state_dict() const {
  StateDict state;
  tree().visit([&](const std::string& name, const ModuleTree::Slot& slot) {
    if (slot.role != ModuleTree::Role::unsaved_buffer) state.emplace(name, slot.tensor.detach());
  });
  return state;
}

// NOLINTNEXTLINE(readability-make-member-function-const): a const model must not change.
LoadResult Module::load_state_dict(const StateDict& state, const LoadOptions& options) {
  const StateDict own = state_dict();
  LoadResult result = compare_states("load_state_dict", own, state, options);
  copy_state(own, state);
  return result;
}

}  // namespace tapegrad::nn

const tapegrad::Tensor& tapegrad::NamedTensors::operator[](const std::string& name) const {
  if (const auto found = find(name); found != end() && found->second.defined())
    return found->second;
  std::vector<std::string> names;
  for (const auto& [other, tensor] : *this) {
    if (tensor.defined()) names.push_back(other);
  }
  fail("there is no tensor \"{}\"{}", name, nn::listed("there are only", names));
}
