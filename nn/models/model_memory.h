#pragma once

#include "core/check.h"
#include "core/machine.h"

namespace tapegrad::nn {

/// Whether the models that this thread makes need room for training in the host's memory too.
inline thread_local bool models_are_for_training = false;

/// Fails unless the memory has room for a model of so many weights. Models call it before they
/// allocate. The count is a double, so that no config overflows it.
inline void require_room_for_weights(std::string_view what, double count, std::string_view advice) {
  // Each weight has a gradient, an average and the optimiser's two moments.
  const double copies = models_are_for_training ? 5 : 1;
  const double gigabytes = copies * count * sizeof(float) / 1e9;
  const double available = static_cast<double>(available_memory()) / 1e9;
  require(gigabytes <= available,
          "{}: the weights of this config take about {:.1f} GB{}, but {:.1f} GB of memory are "
          "available; {}",
          what, gigabytes, models_are_for_training ? " to train" : "", available, advice);
}

}  // namespace tapegrad::nn
