#include "autograd/recording.h"
#include "autograd/scoped_value.h"
#include "core/check.h"
#include "nn/module/module_tree.h"

namespace tapegrad::nn {
namespace {

/// It names its module already, so the modules around that one leave it as it is.
class PlacedError : public Error {
 public:
  using Error::Error;
};

template <class Hook>
using Hooks = std::vector<std::shared_ptr<const Hook>>;

template <class Hook>
HookHandle add_hook(const std::shared_ptr<Hooks<Hook>>& hooks, Hook hook) {
  require(hook, "register_forward_hook: the function is empty");
  const std::weak_ptr added = hooks->emplace_back(std::make_shared<const Hook>(std::move(hook)));
  return {[list = std::weak_ptr(hooks), added] {
    if (const auto living = list.lock()) std::erase(*living, added.lock());
  }};
}

}  // namespace

HookHandle Callable::register_forward_hook(ForwardHook hook) {
  ModuleTree& self = ModuleTree::of(*this);
  return add_hook({self.shared_from_this(), &self.hooks}, std::move(hook));
}

HookHandle Callable::register_forward_pre_hook(ForwardPreHook hook) {
  ModuleTree& self = ModuleTree::of(*this);
  return add_hook({self.shared_from_this(), &self.pre_hooks}, std::move(hook));
}

bool Callable::has_hooks() const {
  const ModuleTree& self = ModuleTree::of(*this);
  return !self.hooks.empty() || !self.pre_hooks.empty();
}

Tensor Callable::call(const Tensor& x, const std::function<Tensor(const Tensor&)>& forward) const {
  const ModuleTree& self = ModuleTree::of(*this);
  const std::string own_path = path();
  const ScopedValue running(running_module(), std::string_view(own_path));
  try {
    if (!has_hooks()) return forward(x);
    // The lists are copied, because a hook may remove itself.
    Tensor input = x;
    for (const auto& hook : Hooks<ForwardPreHook>(self.pre_hooks)) (*hook)(input);
    Tensor output = forward(input);
    for (const auto& hook : Hooks<ForwardHook>(self.hooks)) (*hook)(input, output);
    return output;
  } catch (const Error& error) {
    if (own_path.empty() || typeid(error) != typeid(Error)) throw;
    throw PlacedError(text("in {} ({}): {}", own_path, type_name(typeid(*this)), error.what()));
  }
}

}  // namespace tapegrad::nn
