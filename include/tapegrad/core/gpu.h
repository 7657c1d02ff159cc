#pragma once

#include <string>

#include "tapegrad/core/device.h"

// The CUDA back end is a library of its own, which the first of these calls or the first tensor on
// `cuda` loads. It takes the first GPU that CUDA_VISIBLE_DEVICES leaves.

namespace tapegrad {

/// Whether tensors can live on `cuda`. It neither throws nor prints.
bool cuda_available();

/// `cuda` if it is available and a small training step on it gives the CPU's numbers, and else
/// `cpu`. The step is taken once, and a GPU that fails it is named in a warning.
Device best_device();

/// As in "cpu" or "cuda (NVIDIA H100)". For a GPU that does not work, an Error that says why.
std::string device_name(Device device);

/// Waits until the device has done all that it was given, and reports a bad index that it met.
void synchronize(Device device);

}  // namespace tapegrad
