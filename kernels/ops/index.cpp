#include "kernels/slots/index.h"

#include "kernels/dims.h"
#include "kernels/loop.h"
#include "tapegrad/kernels/copy.h"
#include "tapegrad/kernels/elementwise.h"
#include "tapegrad/kernels/index.h"
#include "tapegrad/kernels/sum.h"

namespace tapegrad::kernels {

TAPEGRAD_SLOT(check_indices);
TAPEGRAD_SLOT(gather);
TAPEGRAD_SLOT(gather_backward);
TAPEGRAD_SLOT(scatter_origins);
TAPEGRAD_SLOT(where);

namespace {

void check_indices_on_host(const Array& index, const int64_t& limit, const char* const& op) {
  const auto* values = index.data<int64_t>();
  const Loop loop(index);
  loop.rows(0, loop.count, [&](const Offsets& at, int64_t length) {
    for (int64_t j = 0; j < length; ++j) {
      const int64_t value = values[at[0] + (j * loop.strides[0][0])];
      require(value >= 0 && value < limit, "{}: an index must be from 0 to {}, but is {}", op,
              limit - 1, value);
    }
  });
}

const bool check_indices_filled = slots::check_indices.set_plain(cpu, check_indices_on_host);

/// A checked index with the shape of the result, and the dimension of x that it runs along.
struct Selection {
  Array index;
  int dim = 0;
};

int checked_axis(const char* op, const Array& x, int dim, const Array& index) {
  const Check check(op);
  check.present("x", x);
  check.present("the index", index);
  check.typed("the index", index, int64, x);
  dim = check.dim(dim, x);
  check_indices(op, index, x.size(dim));
  return dim;
}

Selection elements(const char* op, const Array& x, const Array& index, int dim) {
  dim = checked_axis(op, x, dim, index);
  bool fits = index.dim() == x.dim();
  for (int i = 0; fits && i < x.dim(); ++i) fits = i == dim || index.size(i) <= x.size(i);
  require(fits, "{}: the index {} must fit within x {}, except in dimension {}", op, index, x, dim);
  return {index, dim};
}

Selection entries(const char* op, const Array& x, int dim, const Array& index) {
  dim = checked_axis(op, x, dim, index);
  require(index.dim() == 1, "{}: the index must have 1 dimension, but is {}", op, index);
  const Array along = index.view(with_size(Shape::filled(x.dim(), 1), dim, index.numel()));
  return {along.expand(with_size(x.shape(), dim, index.numel())), dim};
}

Selection table_rows(const Array& weight, const Array& index) {
  const Check check("embedding");
  check.floats("the weight", weight, 2);
  check.present("the index", index);
  return entries("embedding", weight, 0, reshape(index, {index.numel()}));
}

Shape embedded_shape(const Array& index, const Array& weight) {
  Shape shape = index.shape();
  shape.push_back(weight.size(1));
  return shape;
}

Array selected(const Array& x, const Selection& selection) {
  Array y = empty_as(x, selection.index.shape());
  slots::gather(x, selection.index, selection.dim, y);
  return y;
}

void spread(const Check& check, const Array& dy, const Selection& selection, const Gradient& dx) {
  check.floats("dx", dx.array);
  check.incoming(dy, selection.index.shape(), dx.array);
  if (is_half(dy.dtype())) {
    const Array sums = zeros(dx.array.shape(), float32, dy.device());
    slots::gather_backward(dy, selection.index, selection.dim, sums);
    assign(sums, dx);
  } else {
    if (!dx.add) fill(dx.array, 0);
    slots::gather_backward(dy, selection.index, selection.dim, dx.array);
  }
}

}  // namespace

void check_indices(const char* op, const Array& index, int64_t limit) {
  const Check check(op);
  check.present("the index", index);
  check.typed("the index", index, int64, index);
  check.that(limit > 0 || index.numel() == 0, "got indices {}, but nothing to index", index);
  slots::check_indices(index, limit, op);
}

Array gather(const Array& x, const Array& index, int dim) {
  return selected(x, elements("gather", x, index, dim));
}

void gather_backward(const Array& dy, const Array& index, int dim, const Gradient& dx) {
  if (dx) spread(Check("gather"), dy, elements("gather", dx.array, index, dim), dx);
}

Array scatter_add(const Array& x, int dim, const Array& index, const Array& source) {
  const Selection places = elements("scatter_add", x, index, dim);
  const Check check("scatter_add");
  check.floats("the source", source);
  check.activation("the source", source, index.shape(), x);
  Array y = clone(x);
  spread(check, source, places, {y, true});
  return y;
}

Array scatter_origins(const Array& x, int dim, const Array& index) {
  dim = elements("scatter", x, index, dim).dim;
  Array origins = Array::empty(x.shape(), int64, x.device());
  slots::scatter_origins(origins, index, dim);
  return origins;
}

Array index_select(const Array& x, int dim, const Array& index) {
  return selected(x, entries("index_select", x, dim, index));
}

void index_select_backward(const Array& dy, int dim, const Array& index, const Gradient& dx) {
  if (dx) spread(Check("index_select"), dy, entries("index_select", dx.array, dim, index), dx);
}

Array embedding(const Array& index, const Array& weight) {
  const Array rows = selected(weight, table_rows(weight, index));
  return rows.view(embedded_shape(index, weight));
}

void embedding_backward(const Array& index, const Array& dy, const Array& dweight) {
  if (!dweight) return;
  const Check check("embedding");
  const Selection rows = table_rows(dweight, index);
  check.incoming(dy, embedded_shape(index, dweight), dweight);
  spread(check, reshape(dy, rows.index.shape()), rows, {dweight, true});
}

Array where(const Array& condition, const Array& a, const Array& b) {
  const Check check("where");
  check.present("the condition", condition);
  check.present("a", a);
  check.present("b", b);
  check.typed("the condition", condition, uint8, a);
  check.typed("b", b, a.dtype(), a);
  const Shape shape =
      broadcast_shape("where", condition.shape(), broadcast_shape("where", a.shape(), b.shape()));
  const Array& like = a.shape() == shape ? a : b;
  Array y = Array::empty_like(like.expand(shape));
  slots::where(y, condition, a, b);
  return y;
}

void where_backward(const Array& condition, const Array& dy, const Gradient& da,
                    const Gradient& db) {
  Check("where").floats("dy", dy);
  const Array zero = zeros({}, dy.dtype(), dy.device());
  if (da) sum_to(where(condition, dy, zero), da);
  if (db) sum_to(where(condition, zero, dy), db);
}

}  // namespace tapegrad::kernels
