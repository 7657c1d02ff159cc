#pragma once

#include <type_traits>

#include "tapegrad/nn/module.h"

namespace tapegrad::nn {

/// Children of one type, named 0, 1, 2 and so on. A ModuleList<Layer> takes any layers.
template <class M = Layer>
class ModuleList : public Module {
 public:
  class Iterator {
   public:
    using value_type = M;
    using difference_type = std::ptrdiff_t;

    Iterator() = default;
    Iterator(const ModuleList* list, size_t index) : list_(list), index_(index) {}

    M& operator*() const { return (*list_)[index_]; }
    Iterator& operator++() { return *this = {list_, index_ + 1}; }
    Iterator operator++(int) { return std::exchange(*this, {list_, index_ + 1}); }
    bool operator==(const Iterator&) const = default;

   private:
    const ModuleList* list_ = nullptr;
    size_t index_ = 0;
  };

  template <std::derived_from<M> Item>
  Item& push_back(Item item) {
    return add(std::to_string(size()), std::move(item));
  }

  size_t size() const { return child_count(); }
  bool empty() const { return size() == 0; }
  M& operator[](size_t index) const { return dynamic_cast<M&>(child(index)); }
  Iterator begin() const { return {this, 0}; }
  Iterator end() const { return {this, size()}; }
};

/// A layer without state, made from a function.
class Lambda : public Layer {
 public:
  using Function = std::function<Tensor(const Tensor&)>;

  explicit Lambda(Function function);
  Tensor forward(const Tensor& x) const override;

 private:
  Function function_;
};

template <class T>
concept LayerOrFunction =
    std::derived_from<T, Layer> ||
    (!std::derived_from<T, Module> && std::is_invocable_r_v<Tensor, const T&, const Tensor&>);

/// Layers that run one after another: `Sequential(Linear(2, 8), SiLU(), Linear(8, 1))`.
class Sequential : public Layer {
 public:
  template <LayerOrFunction... Items>
  explicit Sequential(Items... items) {
    remember<Sequential>();
    (push_back(std::move(items)), ...);
  }

  template <LayerOrFunction Item>
  auto& push_back(Item item) {
    if constexpr (std::derived_from<Item, Layer>) {
      return add(std::to_string(size()), std::move(item));
    } else {
      return add(std::to_string(size()), Lambda(std::move(item)));
    }
  }

  Tensor forward(const Tensor& x) const override;

  size_t size() const { return child_count(); }
  Layer& operator[](size_t index) const;
};

}  // namespace tapegrad::nn
