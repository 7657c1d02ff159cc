#pragma once

#include "kernels/slots/norm.h"

// The tuned slots::normalize and its backward, for Divisor::length.

namespace tapegrad::kernels {

bool to_unit_length(const Array& x, const Norm& norm, const Array& y);
bool to_unit_length_backward(const Array& x, const Norm& norm, const Array& dy, const Gradient& dx,
                             const NormSums& sums);

}  // namespace tapegrad::kernels
