#pragma once

#include "tapegrad/autograd/ops.h"
#include "tapegrad/nn/module.h"

// Irregular values that another framework can make too, for results that are taken from it.
namespace tapegrad::test {

/// Element i is sin(0.37 i^2 + phase).
inline Tensor waves(const Shape& shape, double phase = 0) {
  return sin((arange(shape.numel(), {.dtype = float64}).square() * 0.37) + phase)
      .to(float32)
      .reshape(shape);
}

/// Tensor k, in the order of the names, becomes 0.3 waves of phase k.
inline void fill_with_waves(const nn::Module& module) {
  double phase = 0;
  for (const auto& [name, x] : module.state_dict()) x.copy_(0.3 * waves(x.shape(), phase++));
}

}  // namespace tapegrad::test
