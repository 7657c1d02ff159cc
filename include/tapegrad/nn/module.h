#pragma once

#include <concepts>
#include <functional>
#include <iosfwd>
#include <map>
#include <memory>
#include <string>
#include <typeinfo>
#include <utility>
#include <vector>

#include "tapegrad/autograd/tensor.h"

namespace tapegrad {

using StateDict = std::map<std::string, Tensor>;

/// A StateDict. Where it is const, a name that is not there is an Error that lists the others.
struct NamedTensors : StateDict {
  using StateDict::StateDict;
  using StateDict::operator[];
  const Tensor& operator[](const std::string& name) const;
};

}  // namespace tapegrad

namespace tapegrad::nn {

class Callable;
struct ModuleTree;

struct LoadOptions {
  /// Whether a name that only one side has is an error.
  bool strict = true;
  /// Leaves a tensor as it is if the given one has another shape, which is otherwise an error.
  bool skip_mismatched = false;
};

/// The names that a load passed over.
struct LoadResult {
  std::vector<std::string> missing = {};
  std::vector<std::string> unexpected = {};
  std::vector<std::string> mismatched = {};
};

struct BufferOptions {
  /// Whether the state dict holds it. A table that follows from the settings need not be saved.
  bool persistent = true;
};

/// A tree of named parameters, buffers and children, each declared once:
///
///     struct Net : nn::Module {
///       nn::Conv2d& conv = add("conv", nn::Conv2d(3, 8, 3));
///       Tensor& gain = add_parameter("gain", ones({8, 1, 1}));
///       Tensor operator()(const Tensor& x) const { return gain * conv(x); }
///     };
///
/// Modules move but never copy. One that gets gradients although no optimiser holds any of its
/// parameters, as happens to a child that was never added, is named in a warning at the next step.
class Module {
 public:
  Module();
  Module(Module&& other) noexcept;
  Module(const Module&) = delete;
  Module& operator=(const Module&) = delete;
  Module& operator=(Module&&) = delete;
  virtual ~Module();

  /// Those of the whole tree, frozen ones too. Tied weights are listed once.
  std::vector<Tensor> parameters() const;
  std::vector<std::pair<std::string, Tensor>> named_parameters() const;
  std::vector<Tensor> buffers() const;
  /// How many numbers the parameters hold.
  int64_t parameter_count() const;

  /// The parameters and buffers under PyTorch's names. They share the module's storage.
  StateDict state_dict() const;
  /// Copies the values in, whatever their dtype and device. After an error nothing has changed.
  LoadResult load_state_dict(const StateDict& state, const LoadOptions& options = {});

  /// A module starts in training mode.
  void train(bool training = true);
  void eval() { train(false); }
  bool training() const;

  /// With false, freezes every parameter.
  void requires_grad_(bool required = true);
  void zero_grad();
  /// Stops all learning, that of running statistics too: eval(), and no gradients.
  void freeze();

  void to(Device device);
  /// Converts the parameters and buffers that hold floats.
  void to(Dtype dtype);

  /// Calls `function` on each module of the tree, children first.
  void apply(const std::function<void(Module&)>& function);

  /// The same for those of one type, as in `model.apply<nn::Conv2d>([](nn::Conv2d& conv) {...})`.
  template <std::derived_from<Module> M, class Function>
  void apply(const Function& function) {
    apply([&](Module& module) {
      if (auto* match = dynamic_cast<M*>(&module)) function(*match);
    });
  }

  /// The module at a dotted path, such as "mid_block.resnets.0". It must be an M.
  template <std::derived_from<Module> M = Callable>
  M& submodule(const std::string& path) {
    Module& found = find(path);
    auto* match = dynamic_cast<M*>(&found);
    if (match == nullptr) found.refuse_as(typeid(M));
    return *match;
  }
  /// Its dotted path from the root, as in a state dict. The root's is empty.
  std::string path() const;

  /// One line for each module, with its type, its tensors' shapes and its parameter count.
  std::string summary() const;

 protected:
  /// Takes over a child. The reference stays valid when this module moves.
  template <std::derived_from<Module> M>
  M& add(std::string name, M child) {
    child.Module::template remember_default<M>();
    return static_cast<M&>(adopt(std::move(name), std::make_unique<M>(std::move(child))));
  }

  /// The same for a child whose type is known only at run time.
  Module& adopt(std::string name, std::unique_ptr<Module> child);

  /// Assigning another parameter to the result ties the two. An undefined tensor holds a place.
  Tensor& add_parameter(std::string name, const Tensor& value);
  Tensor& add_buffer(std::string name, const Tensor& value, const BufferOptions& options = {});

  /// Lets clone() build another M. Call it in M's constructor, with that constructor's arguments.
  template <class M, class... Args>
  void remember(const Args&... args) {
    set_builder(typeid(M), [args...] { return std::make_unique<M>(args...); });
  }

  /// For a function that is not called through Callable, and so is not checked there.
  void require_not_moved() const;

  size_t child_count() const;
  Module& child(size_t index) const;

  /// Gives each tensor its dotted name again, after a placeholder has been filled.
  void name_tensors() const;

 private:
  friend ModuleTree;
  template <std::derived_from<Module> M, class... Args>
  friend M clone(const M& module, const Args&... args);

  using Builder = std::function<std::unique_ptr<Module>()>;

  struct AnyArgument {
    template <class T>
      requires(!std::derived_from<std::remove_cvref_t<T>, Module>)
    operator T() const;
  };

  /// A constructor that takes no arguments at all needs no remember().
  template <class M>
  static constexpr bool takes_no_arguments =
      std::default_initializable<M> && !std::constructible_from<M, AnyArgument>;

  template <class M>
  void remember_default() {
    if constexpr (takes_no_arguments<M>) {
      if (!remembers(typeid(M))) remember<M>();
    }
  }

  ModuleTree& tree() const;
  Module& find(const std::string& path);
  [[noreturn]] void refuse_as(const std::type_info& type) const;
  void set_builder(const std::type_info& type, Builder builder);
  bool remembers(const std::type_info& type) const;
  /// Builds another `type`, by `builder` or else the remembered one, and gives it this one's state.
  std::unique_ptr<Module> cloned(const std::type_info& type, const Builder& builder) const;

  /// A module that was moved from still shares it, so that its references never dangle.
  std::shared_ptr<ModuleTree> tree_;
  bool was_moved_ = false;
};

/// Gets a call's first input and its main output, and may assign another output.
using ForwardHook = std::function<void(const Tensor& input, Tensor& output)>;
/// Gets the first input before the call, and may assign another.
using ForwardPreHook = std::function<void(Tensor& input)>;

/// A hook stays until this removes it, or its module ends.
struct HookHandle {
  std::function<void()> remove = [] {};
};

/// A module whose calls run its hooks, and put its path into errors. Its operator() goes through
/// call():
///
///     Tensor operator()(const Tensor& x, const Tensor& time) const {
///       return call(x, [&](const Tensor& h) { return forward(h, time); });
///     }
class Callable : public Module {
 public:
  // Hooks run in the order in which they were added, and a clone has none.

  HookHandle register_forward_hook(ForwardHook hook);
  HookHandle register_forward_pre_hook(ForwardPreHook hook);
  /// For a parent that would otherwise use this module's weights in a fused op.
  bool has_hooks() const;

 protected:
  Tensor call(const Tensor& x, const std::function<Tensor(const Tensor&)>& forward) const;
};

/// A module that maps one tensor to another, and so fits into a Sequential.
class Layer : public Callable {
 public:
  virtual Tensor forward(const Tensor& x) const = 0;
  Tensor operator()(const Tensor& x) const {
    return call(x, [this](const Tensor& h) { return forward(h); });
  }
};

/// A module of the same structure, mode and values that shares nothing with this one. Weights that
/// are tied here are tied there. It is built by M's constructor, so one that takes arguments either
/// calls remember(), as the library's do, or has them repeated here: `clone(net, width)`.
template <std::derived_from<Module> M, class... Args>
M clone(const M& module, const Args&... args) {
  Module::Builder builder;
  if constexpr (sizeof...(args) > 0 || Module::takes_no_arguments<M>) {
    if (sizeof...(args) > 0 || !module.Module::remembers(typeid(M))) {
      builder = [&] { return std::make_unique<M>(args...); };
    }
  }
  return std::move(static_cast<M&>(*module.Module::cloned(typeid(M), builder)));
}

/// Prints the summary.
std::ostream& operator<<(std::ostream& stream, const Module& module);

}  // namespace tapegrad::nn
