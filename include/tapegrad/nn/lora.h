#pragma once

#include <optional>

#include "tapegrad/nn/module.h"

// Low-rank adapters (Hu et al. 2021). A layer's stored weight, as a matrix with a row for each
// index of its first dimension, gets `lora_scale lora_B lora_A` added, before any norm.

namespace tapegrad::nn {

struct LoraOptions {
  int64_t rank = 8;
  /// The scale is alpha / rank, or 1 without an alpha.
  std::optional<double> alpha = {};
  /// Picks layers by their dotted names within the module. Without it, all are adapted.
  std::function<bool(const std::string& name)> filter = {};
};

/// Adapts each WeightedLayer, and freezes all but the adapters. The module computes what it did.
void add_lora(Module& module, const LoraOptions& options = {});
/// The same for just the adapters that `state` holds, if any, so that it can then be loaded.
void add_lora_from(Module& module, const StateDict& state);
/// Folds the adapters into the weights, which stay frozen.
void merge_lora(Module& module);
/// The same for the weights alone, as a file holds them.
StateDict merged_lora(StateDict state);

/// Runs `function` off the tape, with all layers on this thread as they were before their adapters.
Tensor without_lora(const std::function<Tensor()>& function);

}  // namespace tapegrad::nn
