#include "nn/models/model_memory.h"

#include <utility>

#include "core/check.h"
#include "core/machine.h"

namespace tapegrad::nn {
namespace {

thread_local bool for_training = false;

}  // namespace

void require_room_for_weights(std::string_view what, double count, std::string_view advice) {
  // Each weight has a gradient, an average and the optimiser's two moments.
  const double copies = for_training ? 5 : 1;
  const double gigabytes = copies * count * sizeof(float) / 1e9;
  const double available = static_cast<double>(available_memory()) / 1e9;
  require(gigabytes <= available,
          "{}: the weights of this config take about {:.1f} GB{}, but {:.1f} GB of memory are "
          "available; {}",
          what, gigabytes, for_training ? " to train" : "", available, advice);
}

ModelsForTraining::ModelsForTraining(bool in_host_memory)
    : before_(std::exchange(for_training, in_host_memory)) {}

ModelsForTraining::~ModelsForTraining() { for_training = before_; }

}  // namespace tapegrad::nn
