// best_device() is here, because it takes a training step to tell whether a GPU can be trusted.

#include <future>

#include "core/check.h"
#include "tapegrad/autograd/ops.h"
#include "tapegrad/autograd/tape.h"
#include "tapegrad/core/gpu.h"
#include "tapegrad/nn/layers.h"
#include "tapegrad/optim/optimizer.h"
#include "tapegrad/train/fit.h"

namespace tapegrad {
namespace {

/// What one step of a tiny denoiser gives, in the order in which it is computed.
std::vector<std::pair<const char*, Tensor>> trial_step(Device device) {
  default_random() = Random();
  nn::Sequential model(nn::Conv2d(3, 8, 3, {.padding = 1}), nn::ResBlock(8, 16, {.groups = 4}),
                       nn::AttentionBlock(16, {.head_dim = 8, .groups = 4}), nn::GroupNorm(4, 16),
                       nn::SiLU(), nn::Conv2d(16, 3, 3, {.padding = 1}));
  model.to(device);
  // With a small eps, rounding would decide the step of a weight whose gradient is about 0.
  optim::AdamW optimizer(model.parameters(), {.lr = 1, .eps = 0.1}, {.max_grad_norm = 1});
  const Tensor x = randn({2, 3, 8, 8}, {.device = device});
  Tape tape;
  const Tensor y = model(x);
  tape.backward(mse_loss(y, x));
  optimizer.step();

  std::vector<Tensor> gradients;
  std::vector<Tensor> weights;
  for (const Tensor& parameter : model.parameters()) {
    gradients.push_back(parameter.grad().flatten());
    weights.push_back(parameter.flatten());
  }
  // The model's own products are too small for cuBLAS.
  const Tensor wide = randn({8, 2048}, {.device = device});
  return {{"results", y.to(cpu)},
          {"products", matmul(wide, wide.transpose(0, 1)).to(cpu)},
          {"gradients", cat(gradients).to(cpu)},
          {"new weights", cat(weights).to(cpu)}};
}

void require_gpu_to_agree() {
  constexpr double tolerance = 1e-3;
  const auto expected = trial_step(cpu);
  const auto found = trial_step(cuda);
  for (size_t i = 0; i < expected.size(); ++i) {
    const auto& [name, values] = expected[i];
    require(allclose(found[i].second, values,
                     {.rtol = 0, .atol = tolerance * amax(abs(values)).item()}),
            "its {} differ from the CPU's", name);
  }
}

bool gpu_passes_trial() {
  try {
    // On a thread of its own, it meets neither the caller's tape nor its random numbers.
    std::async(std::launch::async, require_gpu_to_agree).get();
    return true;
  } catch (const Error& error) {
    warn(text("{} failed a small training step, so the CPU is used: {}", device_name(cuda),
              error.what()));
    return false;
  }
}

}  // namespace

Device best_device() {
  static const Device best = cuda_available() && gpu_passes_trial() ? cuda : cpu;
  return best;
}

Device train::choose_device(std::optional<Device> wanted) {
  if (!wanted) return best_device();
  synchronize(*wanted);  // Says why, if the device does not work.
  return *wanted;
}

}  // namespace tapegrad
