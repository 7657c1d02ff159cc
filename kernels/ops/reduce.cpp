#include "kernels/slots/reduce.h"

#include "kernels/dims.h"
#include "tapegrad/kernels/copy.h"
#include "tapegrad/kernels/elementwise.h"
#include "tapegrad/kernels/reduce.h"
#include "tapegrad/kernels/softmax.h"
#include "tapegrad/kernels/sum.h"

namespace tapegrad::kernels {

TAPEGRAD_SLOT(find_max);
TAPEGRAD_SLOT(cumsum);
TAPEGRAD_SLOT(softmax);
TAPEGRAD_SLOT(softmax_backward);

namespace {

struct Maxima {
  Array values;
  Array positions;
};

Maxima find_max(const Check& check, const Array& x, const Dims& dims) {
  check.floats("x", x);
  const Shape shape = reduced_shape(check, x, dims);
  check.that(x.numel() > 0 || shape.numel() == 0, "x {} has no values to choose from", x);
  Maxima maxima{Array::empty(shape, x.dtype(), x.device()), Array::empty(shape, int64, x.device())};
  slots::find_max(x, maxima.values, maxima.positions);
  return maxima;
}

Array any_softmax(const Check& check, const Array& x, int dim, bool logarithm) {
  check.floats("x", x);
  Array y = Array::empty_like(x);
  slots::softmax(x, check.dim(dim, x), logarithm, y);
  return y;
}

void any_softmax_backward(const Check& check, const Array& y, const Array& dy, int dim,
                          bool logarithm, const Gradient& dx) {
  check.floats("y", y);
  check.incoming(dy, y.shape(), y);
  check.gradient("dx", dx, y);
  if (dx) slots::softmax_backward(y, dy, check.dim(dim, y), logarithm, dx);
}

}  // namespace

Array amax(const Array& x, const Dims& dims) { return find_max(Check("amax"), x, dims).values; }
Array argmax(const Array& x, int dim) { return find_max(Check("argmax"), x, dim).positions; }

void amax_backward(const Array& x, const Array& y, const Array& dy, const Gradient& dx) {
  if (!dx) return;
  const Check check("amax");
  check.floats("x", x);
  check.present("y", y);
  check.incoming(dy, y.shape(), x);
  check.gradient("dx", dx, x);
  const Array winners = elementwise({.function = Function::equal, .name = "amax"}, x, y);
  const Array ties = Array::empty_like(y);
  sum_to(winners, ties);
  elementwise_into({.function = Function::mul}, winners,
                   elementwise({.function = Function::div}, dy, ties), dx);
}

Array cumsum(const Array& x, int dim) {
  const Check check("cumsum");
  check.floats("x", x);
  Array y = Array::empty_like(x);
  slots::cumsum(x, check.dim(dim, x), false, y);
  return y;
}

void cumsum_backward(const Array& dy, int dim, const Gradient& dx) {
  const Check check("cumsum");
  check.floats("dy", dy);
  check.gradient("dx", dx, dy);
  if (dx) slots::cumsum(dy, check.dim(dim, dy), true, dx);
}

Array softmax(const Array& x, int dim) { return any_softmax(Check("softmax"), x, dim, false); }

void softmax_backward(const Array& y, const Array& dy, int dim, const Gradient& dx) {
  any_softmax_backward(Check("softmax"), y, dy, dim, false, dx);
}

Array log_softmax(const Array& x, int dim) {
  return any_softmax(Check("log_softmax"), x, dim, true);
}

void log_softmax_backward(const Array& y, const Array& dy, int dim, const Gradient& dx) {
  any_softmax_backward(Check("log_softmax"), y, dy, dim, true, dx);
}

}  // namespace tapegrad::kernels
