#pragma once

#include "kernels/axis.h"
#include "kernels/checks.h"

namespace tapegrad::kernels {

/// A checked map of planes (N, C, H, W), or of lines (N, C, L), which have only columns.
struct Separable {
  Axis rows = {};
  Axis columns = {};

  Shape result_shape(const Array& x) const;
  Array forward(const Check& check, const Array& x) const;
  void backward(const Check& check, const Array& dy, const Gradient& dx) const;
};

}  // namespace tapegrad::kernels
