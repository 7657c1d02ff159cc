#include "kernels/dims.h"
#include "tapegrad/autograd/ops/factories.h"
#include "tapegrad/autograd/ops/index.h"
#include "tapegrad/autograd/ops/shape.h"
#include "tapegrad/autograd/record.h"
#include "tapegrad/kernels/index.h"

namespace tapegrad {
namespace {

/// The part of the source that the index covers.
Tensor scattered_values(const char* op, const Tensor& x, const Tensor& index, Tensor source) {
  const kernels::Check check(op);
  check.present("x", x.array());
  check.present("the index", index.array());
  check.present("the source", source.array());
  check.typed("the source", source.array(), x.dtype(), x.array());
  const Shape given = source.shape();
  for (int dim = 0; dim < index.dim(); ++dim) {
    check.that(given.size() == index.dim() && index.size(dim) <= given[dim],
               "the index {} must fit within the source {}", index.shape(), given);
    if (index.size(dim) < given[dim]) source = source.narrow(dim, 0, index.size(dim));
  }
  return source;
}

}  // namespace

Tensor scatter(const Tensor& x, int dim, const Tensor& index, const Tensor& source) {
  Tensor values = scattered_values("scatter", x, index, source);
  const Tensor origins =
      record("scatter", kernels::scatter_origins(x.array(), dim, index.array()), {index}, nullptr);
  dim = checked_dim("scatter", dim, x.dim());
  for (int other = 0; other < x.dim(); ++other) {
    const int64_t missing = x.size(other) - values.size(other);
    if (other == dim || missing == 0) continue;
    const Tensor unused = zeros(kernels::with_size(values.shape(), other, missing), x.options());
    values = cat({values, unused}, other);
  }
  return gather(cat({x, values}, dim), origins, dim);
}

Tensor scatter(const Tensor& x, int dim, const Tensor& index, double value) {
  return scatter(x, dim, index, tensor(value, x.options()).expand(index.shape()));
}

Tensor scatter_add(const Tensor& x, int dim, const Tensor& index, const Tensor& source) {
  const Tensor values = scattered_values("scatter_add", x, index, source);
  if (!is_floating(x.dtype())) {
    return scatter_add(x.to(float64), dim, index, values.to(float64)).to(x.dtype());
  }
  return record("scatter_add", kernels::scatter_add(x.array(), dim, index.array(), values.array()),
                {x, values, index},
                [index = save(index), dim](const Array& dy, Gradients& dx) {
                  dx.pass(0, dy);
                  if (dx.wanted(1)) dx.pass(1, kernels::gather(dy, *index, dim));
                },
                {[index = save(index), dim, shape = x.shape()](Inputs /*x*/, Inputs v) {
                   if (!v[1].defined()) return v[0];
                   return scatter_add(v[0].defined() ? v[0] : zeros(shape, v[1].options()), dim,
                                      Tensor(*index), v[1]);
                 },
                 Tangent::Reads::nothing});
}

}  // namespace tapegrad
