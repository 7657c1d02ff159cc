#pragma once

#include <memory>

#include "tapegrad/nn/model.h"

namespace tapegrad {

/// The network that `saved` holds, ready for inference. It is a Usual or else must be an Other.
template <class Usual, class Other>
std::shared_ptr<const nn::Component> trained(const SavedModel& saved, const std::string& task,
                                             Device device) {
  const auto model = std::make_shared<nn::Model>(saved.require_task(task));
  model->freeze();
  model->to(device);
  if (const auto* usual = dynamic_cast<const Usual*>(&model->get())) return {model, usual};
  return {model, &model->get<Other>()};
}

/// Calls `use` with a network that trained() gave, as what it is.
template <class Usual, class Other, class F>
auto with_network(const nn::Component& network, const F& use) {
  const auto* usual = dynamic_cast<const Usual*>(&network);
  return usual != nullptr ? use(*usual) : use(dynamic_cast<const Other&>(network));
}

}  // namespace tapegrad
