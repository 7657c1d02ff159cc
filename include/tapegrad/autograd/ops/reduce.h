#pragma once

#include "tapegrad/autograd/tensor.h"

// With no `dims`, a reduction takes all dimensions.

namespace tapegrad {

/// The sum of integers is int64.
Tensor sum(const Tensor& x, const Dims& dims = {}, bool keepdim = false);
Tensor mean(const Tensor& x, const Dims& dims = {}, bool keepdim = false);

struct VarOptions {
  bool keepdim = false;
  /// The sum of squares is divided by the count less this.
  double correction = 1;
};

Tensor var(const Tensor& x, const Dims& dims = {}, const VarOptions& options = {});

/// The Euclidean norm. Where it is 0, so is its gradient.
Tensor norm(const Tensor& x, const Dims& dims = {}, bool keepdim = false);

/// Elements that tie share the gradient evenly.
Tensor amax(const Tensor& x, const Dims& dims = {}, bool keepdim = false);
Tensor amin(const Tensor& x, const Dims& dims = {}, bool keepdim = false);

/// log(sum(exp(x))), without overflow. Where all of x is -inf, so is the result, and the gradient
/// is 0.
Tensor logsumexp(const Tensor& x, const Dims& dims = {}, bool keepdim = false);

/// The int64 position of the first maximum.
Tensor argmax(const Tensor& x, int dim, bool keepdim = false);

Tensor cumsum(const Tensor& x, int dim);

}  // namespace tapegrad
