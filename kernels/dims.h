#pragma once

#include <array>

#include "kernels/checks.h"

namespace tapegrad::kernels {

/// Uninitialised, with the dtype, device and memory order of x, but another shape of its rank.
Array empty_as(const Array& x, const Shape& shape);

/// `shape` with another size in one dimension.
Shape with_size(Shape shape, int dim, int64_t size);

/// `shape` with its -1, if it has one, replaced so that it holds `count` elements.
Shape inferred_shape(const Check& check, const Shape& shape, int64_t count);

/// Which dimensions of x `dims` lists. An empty list stands for all.
std::array<bool, max_rank> listed_dims(const Check& check, const Array& x, const Shape& dims);

/// The shape of x with size 1 in the listed dimensions.
Shape reduced_shape(const Check& check, const Array& x, const Shape& dims);

/// Values (C), or absent ones, as a view that broadcasts against x (N, C, ...).
Array per_channel(const Array& values, const Array& x);

/// A view that walks `dim` backwards, for kernels that take any strides.
inline Array reversed(const Array& x, int dim) {
  return x.as_strided(x.shape(), with_size(x.strides(), dim, -x.stride(dim)),
                      (x.size(dim) - 1) * x.stride(dim));
}

}  // namespace tapegrad::kernels
