#pragma once

#include "tapegrad/autograd/tensor.h"

namespace tapegrad {

/// empty() and empty_like(), with errors in the name of `op`.
Tensor allocated(const char* op, const Shape& shape, const TensorOptions& options);
Tensor allocated_like(const char* op, const Tensor& x, const TensorOptions& options = {});

}  // namespace tapegrad
