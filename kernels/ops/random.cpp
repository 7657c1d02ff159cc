#include "tapegrad/kernels/random.h"

#include "kernels/checks.h"
#include "kernels/slots/random.h"
#include "tapegrad/kernels/copy.h"

namespace tapegrad::kernels {

TAPEGRAD_SLOT(fill_uniform);
TAPEGRAD_SLOT(fill_normal);
TAPEGRAD_SLOT(fill_integers);
TAPEGRAD_SLOT(dropout);

namespace {

template <class Slot, class Value>
void fill_in_logical_order(const Slot& slot, const Array& x, const Draw& draw, Value a, Value b) {
  const Array ordered = x.is_contiguous() ? x : Array::empty(x.shape(), x.dtype(), x.device());
  slot(ordered, draw, a, b);
  if (!x.is_contiguous()) copy(ordered, x);
}

void drop(const Array& x, const Draw& draw, double p, const Gradient& out) {
  const Check check("dropout");
  check.floats("x", x);
  check.that(p >= 0 && p <= 1, "p must be from 0 to 1, but is {}", p);
  check.gradient("dx", out, x);
  if (out) slots::dropout(x, draw, p, out);
}

}  // namespace

void fill_uniform(const Array& x, const Draw& draw, double low, double high) {
  const Check check("rand");
  check.floats("the result", x);
  check.that(low <= high, "low must not be above high, but got {} and {}", low, high);
  fill_in_logical_order(slots::fill_uniform, x, draw, low, high);
}

void fill_normal(const Array& x, const Draw& draw, double mean, double deviation) {
  const Check check("randn");
  check.floats("the result", x);
  check.that(deviation >= 0, "the deviation must not be negative, but is {}", deviation);
  fill_in_logical_order(slots::fill_normal, x, draw, mean, deviation);
}

void fill_integers(const Array& x, const Draw& draw, int64_t low, int64_t high) {
  const Check check("randint");
  check.present("the result", x);
  check.typed("the result", x, int64, x);
  int64_t range = 0;
  check.that(low < high && !__builtin_sub_overflow(high, low, &range),
             "low must be below high, by less than 2^63, but got {} and {}", low, high);
  fill_in_logical_order(slots::fill_integers, x, draw, low, high);
}

Array dropout(const Array& x, const Draw& draw, double p) {
  Array y = Array::empty_like(x);
  drop(x, draw, p, y);
  return y;
}

void dropout_backward(const Array& dy, const Draw& draw, double p, const Gradient& dx) {
  drop(dy, draw, p, dx);
}

}  // namespace tapegrad::kernels
