#pragma once

#include <memory>

#include "core/check.h"
#include "io/file.h"
#include "nn/module/borrowed_random.h"
#include "tapegrad/nn/saved_model.h"

namespace tapegrad {

/// `saved`, if it is a model of `task`.
inline SavedModel of_task(const SavedModel& saved, std::string_view task) {
  require(saved.task() == task, "{} is a model of the task {}, and not of {}", saved.source,
          io::escaped(saved.task()), task);
  return saved;
}

/// The network that `saved` holds, ready for inference.
template <class Network, class Config>
std::shared_ptr<const Network> trained(const SavedModel& saved, std::string_view task,
                                       Device device) {
  const BorrowedRandom random;
  const std::string config = of_task(saved, task).setting("model");
  auto network = std::make_shared<Network>(Config::from_json(config, saved.source));
  try {
    network->load_state_dict(saved.weights);
  } catch (const Error& error) {
    fail("{}: the weights do not fit the config: {}", saved.source, io::escaped(error.what()));
  }
  network->requires_grad_(false);
  network->eval();
  network->to(device);
  return network;
}

}  // namespace tapegrad
