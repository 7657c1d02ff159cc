#include "tapegrad/nn/model.h"

#include <algorithm>
#include <array>
#include <mutex>
#include <typeindex>

#include "core/check.h"
#include "io/file.h"
#include "nn/module/borrowed_random.h"
#include "nn/module/module_tree.h"
#include "tapegrad/nn/lora.h"

namespace tapegrad::nn {
namespace {

/// The other settings, and the other metadata of an export.
bool is_reserved(std::string_view name) {
  constexpr std::array reserved = {"task",           "task_options",  "scheduler",  "pipeline",
                                   "labels",         "label_pattern", "unlabelled", "format",
                                   "format_version", "checksum"};
  return std::ranges::count(reserved, name) > 0;
}

struct ComponentTable {
  static ComponentTable& get() {
    static ComponentTable table;
    return table;
  }

  ComponentFactory factory_for(const Json& class_name) {
    const std::scoped_lock lock(mutex);
    const auto found = factories.find(class_name.as<std::string>());
    if (found != factories.end()) return found->second;
    std::string known;
    for (const auto& row : factories) known += row.first + ", ";
    class_name.reject(known + "or a class that the program has given to nn::register_component");
  }

  std::mutex mutex;
  std::map<std::string, ComponentFactory> factories;
  std::map<std::type_index, std::string> names;
};

}  // namespace

bool register_component(const std::string& class_name, const std::type_info& type,
                        ComponentFactory factory) {
  auto& [mutex, factories, names] = ComponentTable::get();
  const std::scoped_lock lock(mutex);
  const auto known = names.find(type);
  require(known == names.end() ? !factories.contains(class_name) : known->second == class_name,
          "register_component: {} or the name \"{}\" has another row already", type_name(type),
          class_name);
  names.emplace(type, class_name);
  factories.emplace(class_name, std::move(factory));
  return true;
}

bool is_registered(const std::string& class_name) {
  auto& [mutex, factories, names] = ComponentTable::get();
  const std::scoped_lock lock(mutex);
  return factories.contains(class_name);
}

Json Component::json() const {
  auto& [mutex, factories, names] = ComponentTable::get();
  const std::scoped_lock lock(mutex);
  const auto known = names.find(typeid(*this));
  return Json(json_).set("_class_name",
                         known != names.end() ? known->second : type_name(typeid(*this)));
}

std::pair<std::string, std::string> split_name(const std::string& name) {
  const size_t slash = name.find('/');
  return {slash == std::string::npos ? "model" : name.substr(0, slash), name.substr(slash + 1)};
}

Model::Model(const SavedModel& saved) : Model() {
  const BorrowedRandom random;
  for (const auto& [name, value] : saved.settings) {
    if (is_reserved(name) || value.find("\"_class_name\"") == std::string::npos) continue;
    const Json config = Json::parse(value, saved.source);
    if (config.is_object() && config.has("_class_name")) add(name, config);
  }
  // The weights of a component without a config, such as a critic, served only in training.
  try {
    for (const auto& [name, component] : components()) {
      StateDict own;
      for (const auto& [path, weight] : saved.weights) {
        if (const auto [owner, key] = split_name(path); owner == name) own[key] = weight;
      }
      add_lora_from(*component, own);
      component->load_state_dict(own);
    }
  } catch (const Error& error) {
    fail("{}: the weights do not fit the config: {}", saved.source, io::escaped(error.what()));
  }
}

Component& Model::add(const std::string& name, const Json& config) {
  const ComponentFactory factory = ComponentTable::get().factory_for(config["_class_name"]);
  std::unique_ptr<Component> component = factory(config);
  Component& own = *component;
  ModuleTree::of(own).built_type = &typeid(own);
  ModuleTree::of(own).builder = [factory, config] { return factory(config); };
  named(adopt(name, std::move(component)));
  return own;
}

Module& Model::named(Module& newest) {
  ModuleTree::Child& child = ModuleTree::of(*this).children.back();
  child.prefix = child.name == "model" ? "" : child.name + "/";
  name_tensors();
  return newest;
}

std::map<std::string, Module*> Model::components() const {
  std::map<std::string, Module*> all;
  for (const auto& child : ModuleTree::of(*this).children) all[child.name] = child.module.get();
  return all;
}

void Model::reject(const std::string& name, const std::type_info& type) const {
  const Module* found = find(name);
  fail("Model: its component \"{}\" must be a {}, but is {}", name, type_name(type),
       found != nullptr ? "a " + type_name(typeid(*found)) : "missing");
}

ModelSettings Model::configs() const {
  ModelSettings settings;
  for (const auto& [name, module] : components()) {
    require(!is_reserved(name),
            "Model: a component cannot be called \"{}\", which files use for something else", name);
    if (const auto* own = dynamic_cast<Component*>(module)) settings[name] = own->json().dump(2);
  }
  return settings;
}

}  // namespace tapegrad::nn
