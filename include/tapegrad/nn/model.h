#pragma once

#include "tapegrad/io/json.h"
#include "tapegrad/nn/module.h"
#include "tapegrad/nn/saved_model.h"

namespace tapegrad::nn {

/// A module that its config builds again, so that a file can hold it. Only adapters may be added to
/// it after its constructor.
class Component : public Module {
 public:
  explicit Component(Json config) : json_(std::move(config)) {}

  /// The config, with the "_class_name" that it is registered under.
  Json json() const;

 private:
  Json json_;
};

using ComponentFactory = std::function<std::unique_ptr<Component>(const Json& config)>;

/// Adds a row to the table of components. It returns true, so that it can initialise a constant.
bool register_component(const std::string& class_name, const std::type_info& type,
                        ComponentFactory factory);

/// The same for a class whose constructor takes the config, or a `Config` that from_json() makes.
template <std::derived_from<Component> C, class Config = Json>
bool register_component(const std::string& class_name) {
  return register_component(class_name, typeid(C), [](const Json& config) {
    if constexpr (std::same_as<Config, Json>) {
      return std::make_unique<C>(config);
    } else {
      return std::make_unique<C>(Config::from_json(config.dump(), config.source()));
    }
  });
}

bool is_registered(const std::string& class_name);

/// Named components, any of which may be frozen. The tensors of the main one, "model", keep their
/// own names, and those of the others are called as in "critic/conv.weight".
class Model : public Module {
 public:
  Model() { remember<Model>(); }
  /// Builds each component that has a config among the settings, and loads its weights.
  explicit Model(const SavedModel& saved);

  /// Takes over any module. Files hold its weights, and its config if it is a Component.
  template <std::derived_from<Module> M>
  M& add(const std::string& name, M component) {
    return static_cast<M&>(named(Module::add(name, std::move(component))));
  }
  /// Builds the component that the config's "_class_name" names.
  Component& add(const std::string& name, const Json& config);

  /// Fails unless there is an M of that name.
  template <class M = Module>
  M& get(const std::string& name = "model") const {
    auto* found = dynamic_cast<M*>(find(name));
    if (found == nullptr) reject(name, typeid(M));
    return *found;
  }
  /// Those that are an M, in the order of their names.
  template <class M>
  std::vector<M*> all() const {
    std::vector<M*> found;
    for (const auto& [name, component] : components()) {
      if (auto* match = dynamic_cast<M*>(component)) found.push_back(match);
    }
    return found;
  }
  std::map<std::string, Module*> components() const;

  /// The config of each Component, under its name.
  ModelSettings configs() const;

 private:
  Module& named(Module& newest);
  Module* find(const std::string& name) const { return components()[name]; }
  [[noreturn]] void reject(const std::string& name, const std::type_info& type) const;
};

/// A model of this one component.
template <std::derived_from<Module> M>
Model model_of(M main) {
  Model model;
  model.add("model", std::move(main));
  return model;
}

/// The component that a tensor of a Model belongs to, and its name within that.
std::pair<std::string, std::string> split_name(const std::string& name);

}  // namespace tapegrad::nn
