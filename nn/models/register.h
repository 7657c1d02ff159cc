#pragma once

#include "tapegrad/nn/model.h"

namespace tapegrad::nn {

/// Adds the row of a network whose constructor takes a struct in place of the JSON.
template <class Network, class Config>
bool register_network(const std::string& class_name) {
  return register_component(class_name, typeid(Network), [](const Json& config) {
    return std::make_unique<Network>(Config::from_json(config.dump(), config.source()));
  });
}

}  // namespace tapegrad::nn
