#pragma once

#include <functional>
#include <string>
#include <vector>

#include "tapegrad/autograd/tensor.h"

namespace tapegrad {

struct GradcheckOptions {
  /// How far each element is moved, up and down.
  double eps = 1e-6;
  /// A gradient may differ from its estimate by atol + rtol |estimate|.
  double atol = 1e-6;
  double rtol = 1e-4;
  /// With 2, it goes on to check the gradients of the gradients, and so on. Beyond the first order,
  /// the gradients that flow into the result count as further inputs.
  int order = 1;
};

struct GradcheckResult {
  bool ok = true;
  /// Names the input, the element and both values. It is empty if all is well.
  std::string message = {};

  explicit operator bool() const { return ok; }
};

/// Compares the tape's gradients of `function` with central differences, for each element of
/// `inputs`, which are float64 leaves. It also checks that the backward can add to a gradient that
/// is already there. A NaN fails.
///
/// The function runs twice for each element, always with the same random draws, and only its first
/// run updates buffers. Afterwards every tensor has the values and the gradient that it had before.
[[nodiscard]] GradcheckResult gradcheck(const std::function<Tensor()>& function,
                                        const std::vector<Tensor>& inputs,
                                        const GradcheckOptions& options = {});

}  // namespace tapegrad
