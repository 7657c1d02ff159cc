#pragma once

#include "tapegrad/autograd/tensor.h"

// These take any dtype. Equal values keep their order, and NaN is larger than any number.

namespace tapegrad {

/// Values, and the int64 positions along the dimension that they came from.
struct Sorted {
  Tensor values;
  Tensor indices;
};

Sorted sort(const Tensor& x, int dim = -1, bool descending = false);
Tensor argsort(const Tensor& x, int dim = -1, bool descending = false);

/// The k largest values in descending order, or else the k smallest in ascending order.
Sorted topk(const Tensor& x, int64_t k, int dim = -1, bool largest = true);

}  // namespace tapegrad
