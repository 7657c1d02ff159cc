#pragma once

#include "tapegrad/autograd/tensor.h"

// Indices are int64, and one outside its range is an error.

namespace tapegrad {

/// For dim 1, y[i][j] = x[i][index[i][j]]. The index has the rank of x and gives the shape.
Tensor gather(const Tensor& x, const Tensor& index, int dim);

/// x with y[i][index[i][j]] = source[i][j], for dim 1. Of several values for one place the last
/// stays, and it alone gets a gradient. The source is at least as large as the index.
Tensor scatter(const Tensor& x, int dim, const Tensor& index, const Tensor& source);
Tensor scatter(const Tensor& x, int dim, const Tensor& index, double value);
/// The same with +=, in a fixed order.
Tensor scatter_add(const Tensor& x, int dim, const Tensor& index, const Tensor& source);

/// The entries of `dim` that the one-dimensional index lists.
Tensor index_select(const Tensor& x, int dim, const Tensor& index);

/// The rows of weight (count, width) that the index names, as (..., width).
Tensor embedding(const Tensor& index, const Tensor& weight);

/// (..., classes), int64 unless the options say otherwise.
Tensor one_hot(const Tensor& index, int64_t classes, const TensorOptions& options = {});

}  // namespace tapegrad
