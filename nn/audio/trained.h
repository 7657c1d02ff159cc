#pragma once

#include <memory>

#include "core/check.h"
#include "io/file.h"
#include "tapegrad/nn/model.h"

namespace tapegrad {

/// `saved`, if it is a model of `task`.
inline SavedModel of_task(const SavedModel& saved, std::string_view task) {
  require(saved.task() == task, "{} is a model of the task {}, and not of {}", saved.source,
          io::escaped(saved.task()), task);
  return saved;
}

/// The network that `saved` holds, ready for inference.
template <class Network>
std::shared_ptr<const Network> trained(const SavedModel& saved, std::string_view task,
                                       Device device) {
  const auto model = std::make_shared<nn::Model>(of_task(saved, task));
  model->freeze();
  model->to(device);
  return {model, &model->get<Network>()};
}

}  // namespace tapegrad
