#pragma once

#include "kernels/kernel.h"
#include "tapegrad/kernels/elementwise.h"

namespace tapegrad::kernels {

/// What to compute: the function's value, or dy times its derivative by one input.
enum class Part : uint8_t { value, by_a, by_b };

struct Operands {
  Array a = {};
  Array b = {};
  Array dy = {};
};

namespace slots {

/// (out, add to it, function, part, operands that broadcast to out)
extern constinit Kernel<bool, Elementwise, Part, Operands> elementwise;

/// (da, db, add to them, function, operands): by_a and by_b in one pass. It has no plain kernel.
extern constinit Kernel<Array, bool, Elementwise, Operands> elementwise_gradients;

/// (out, x, a, b): x + a b in one pass. It has no plain kernel.
extern constinit Kernel<Array, Array, Array> addcmul;

/// (dy, da, db, function, operands), where b and db repeat along the rows of each sample, as a
/// modulation does. It has no plain kernel.
extern constinit Kernel<Gradient, Gradient, Elementwise, Operands> modulation_gradients;

}  // namespace slots
}  // namespace tapegrad::kernels
