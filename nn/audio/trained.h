#pragma once

#include <memory>

#include "tapegrad/nn/model.h"

namespace tapegrad {

/// The network that `saved` holds, ready for inference.
template <class Network>
std::shared_ptr<const Network> trained(const SavedModel& saved, const std::string& task,
                                       Device device) {
  const auto model = std::make_shared<nn::Model>(saved.require_task(task));
  model->freeze();
  model->to(device);
  return {model, &model->get<Network>()};
}

}  // namespace tapegrad
