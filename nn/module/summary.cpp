#include <cxxabi.h>

#include <cstdlib>
#include <ostream>

#include "core/check.h"
#include "nn/module/module_tree.h"

namespace tapegrad::nn {
namespace {

/// As in "1,062,497".
std::string grouped(int64_t number) {
  return number < 1000 ? std::to_string(number)
                       : text("{},{:03}", grouped(number / 1000), number % 1000);
}

void describe(const Module& module, const std::string& label, size_t depth, std::string& lines) {
  const ModuleTree& tree = ModuleTree::of(module);
  std::string line = std::string(2 * depth, ' ') + label + type_name(typeid(module));
  for (const ModuleTree::Slot& slot : tree.slots) {
    if (!slot.tensor.defined()) continue;
    const bool frozen = slot.role == ModuleTree::Role::parameter && !slot.tensor.requires_grad();
    line += text("  {} {}{}", slot.name, slot.tensor.shape(), frozen ? " frozen" : "");
  }
  const int64_t count = module.parameter_count();
  lines += count > 0 ? text("{:<84} {:>13}\n", line, grouped(count)) : line + "\n";
  for (const auto& child : tree.children) {
    describe(*child.module, child.name + ": ", depth + 1, lines);
  }
}

}  // namespace

std::string type_name(const std::type_info& type) {
  const std::unique_ptr<char, void (*)(void*)> demangled(
      abi::__cxa_demangle(type.name(), nullptr, nullptr, nullptr), std::free);
  std::string name = demangled ? demangled.get() : type.name();
  name = name.substr(0, name.find('<'));
  return name.substr(name.rfind(':') + 1);
}

std::string Module::summary() const {
  std::string lines;
  describe(*this, "", 0, lines);
  return lines;
}

std::ostream& operator<<(std::ostream& stream, const Module& module) {
  return stream << module.summary();
}

}  // namespace tapegrad::nn
