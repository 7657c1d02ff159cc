#pragma once

#include <span>

#include "kernels/cpu/effects/filter.h"
#include "tapegrad/core/array.h"
#include "tapegrad/kernels/wavenet.h"

namespace tapegrad::kernels {

/// A WaveNet as a list of filters between numbered signals, with its own copy of the weights.
/// Signal 0 is the sound, and the last one is the result.
struct Circuit {
  static constexpr int none = -1;

  struct Signal {
    /// In whole groups.
    int64_t rows;
    /// Signals whose gradients are never needed at once share a place for them.
    int gradient;
  };

  struct Step {
    Filter filter;
    int in;
    int out;
    int plus = none;
    int sum = none;
    bool mixes = false;
    Activation activation = {};
  };

  /// Of checked float32 weights on the CPU.
  explicit Circuit(const WaveNetStacks<Array>& stacks);

  /// What a step reads of these signals.
  static FilterInput input(const Step& step, std::span<const Rows> signals) {
    return {signals[step.in].from(-step.filter.reach()), step.mixes ? signals[0].data : nullptr};
  }
  static void run(const Step& step, std::span<const Rows> signals, Range times, int64_t sum_start);

  /// Adds gradients that lie as the steps' values do, end to end, to those parts that are present.
  void add_gradients(const float* packed, const WaveNetStacks<Array>& gradients) const;

  std::vector<Signal> signals;
  std::vector<Step> steps;
  /// How many earlier samples a result may depend on.
  int64_t context = 0;
};

}  // namespace tapegrad::kernels
