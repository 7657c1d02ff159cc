#pragma once

#include "tapegrad/kernels/gradient.h"

// The ops of the same names in autograd/ops/ give the shapes.

namespace tapegrad::kernels {

/// Fails in the name of `op` unless `index` is int64 and each of its values is in [0, limit).
void check_indices(const char* op, const Array& index, int64_t limit);

Array gather(const Array& x, const Array& index, int dim);
void gather_backward(const Array& dy, const Array& index, int dim, const Gradient& dx);

/// Its backward is dy for x, and gather for the source, which has the shape of the index.
Array scatter_add(const Array& x, int dim, const Array& index, const Array& source);
/// For each element of a scatter's result, where along `dim` it is found when the source stands
/// behind x.
Array scatter_origins(const Array& x, int dim, const Array& index);

Array index_select(const Array& x, int dim, const Array& index);
void index_select_backward(const Array& dy, int dim, const Array& index, const Gradient& dx);

Array embedding(const Array& index, const Array& weight);
/// Adds to dweight.
void embedding_backward(const Array& index, const Array& dy, const Array& dweight);

Array where(const Array& condition, const Array& a, const Array& b);
void where_backward(const Array& condition, const Array& dy, const Gradient& da,
                    const Gradient& db);

}  // namespace tapegrad::kernels
