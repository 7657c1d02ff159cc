#pragma once

#include <string_view>

namespace tapegrad::nn {

/// Fails unless the memory has room for a model of so many weights. Models call it before they
/// allocate. The count is a double, so that no config overflows it.
void require_room_for_weights(std::string_view what, double count, std::string_view advice);

/// While it lives, models that this thread makes need room for training too, if `in_host_memory`.
class ModelsForTraining {
 public:
  explicit ModelsForTraining(bool in_host_memory);
  ModelsForTraining(const ModelsForTraining&) = delete;
  ModelsForTraining& operator=(const ModelsForTraining&) = delete;
  ~ModelsForTraining();

 private:
  bool before_;
};

}  // namespace tapegrad::nn
