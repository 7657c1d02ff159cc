#pragma once

#include <vector>

#include "tapegrad/autograd/tensor.h"
#include "tapegrad/kernels/pad.h"

namespace tapegrad {

// Views, as Tensor's members of the same names.

inline Tensor reshape(const Tensor& x, const Shape& shape) { return x.reshape(shape); }
inline Tensor flatten(const Tensor& x, int first = 0, int last = -1) {
  return x.flatten(first, last);
}
inline Tensor permute(const Tensor& x, const Shape& dims) { return x.permute(dims); }
inline Tensor transpose(const Tensor& x, int a, int b) { return x.transpose(a, b); }
inline Tensor expand(const Tensor& x, const Shape& shape) { return x.expand(shape); }
inline Tensor slice(const Tensor& x, int dim, int64_t start, int64_t stop = INT64_MAX,
                    int64_t step = 1) {
  return x.slice(dim, start, stop, step);
}
inline Pieces chunk(const Tensor& x, int64_t chunks, int dim = 0) { return x.chunk(chunks, dim); }
inline Pieces split(const Tensor& x, int64_t size, int dim = 0) { return x.split(size, dim); }
inline Pieces split(const Tensor& x, const std::vector<int64_t>& sizes, int dim = 0) {
  return x.split(sizes, dim);
}

/// Joins along a dimension that the tensors have.
Tensor cat(const std::vector<Tensor>& tensors, int dim = 0);
/// Joins along a new dimension.
Tensor stack(const std::vector<Tensor>& tensors, int dim = 0);
/// Undoes stack, in views. Its backward is one pass, where that of each select would be one.
Pieces unbind(const Tensor& x, int dim = 0);

Tensor flip(const Tensor& x, const Dims& dims);
/// Moves entry i of each of `dims` to i + its shift, wrapping around.
Tensor roll(const Tensor& x, const Dims& shifts, const Dims& dims);
/// Repeats each entry of `dim`, so that a, b becomes a, a, b, b.
Tensor repeat_interleave(const Tensor& x, int64_t repeats, int dim);

/// `amounts` holds a pair (before, after) for the last dimension, then for the one before it, and
/// so on. A negative amount crops.
Tensor pad(const Tensor& x, const Shape& amounts, PadMode mode = PadMode::constant,
           double value = 0);

}  // namespace tapegrad
