#pragma once

#include <string>
#include <vector>

#include "tapegrad/autograd/tensor.h"

// What the checks that read values on the host, and report on them, have in common.

namespace tapegrad {

/// The elements of x in row-major order.
std::vector<double> host_values(const Array& x);

/// The coordinates of the element at a row-major position.
Shape coordinates(const Shape& shape, size_t position);

/// As in "input 1 (conv.weight)".
std::string input_label(size_t index, const std::string& name);

}  // namespace tapegrad
