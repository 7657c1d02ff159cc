#include "kernels/slots/elementwise.h"

#include "kernels/checks.h"
#include "tapegrad/kernels/sum.h"

namespace tapegrad::kernels {

TAPEGRAD_SLOT(elementwise);
TAPEGRAD_SLOT(elementwise_gradients);
TAPEGRAD_SLOT(addcmul);
TAPEGRAD_SLOT(modulation_gradients);

namespace {

/// Checks the inputs, and returns the result's shape.
Shape result_shape(const Elementwise& f, const Array& a, const Array& b) {
  const Check check(f.name);
  check.floats("the input", a);
  if (!f.is_binary()) {
    check.that(!b, "takes one input, but got two");
    return a.shape();
  }
  check.present("the second input", b);
  check.typed("the second input", b, a.dtype(), a);
  return broadcast_shape(f.name, a.shape(), b.shape());
}

Array empty_result(const Shape& shape, const Array& a, const Array& b) {
  if (a.shape() == shape) return Array::empty_like(a);
  if (b.shape() == shape) return Array::empty_like(b);
  return Array::empty(shape, a.dtype(), a.device());
}

void derivative(const Elementwise& f, Part part, const Operands& operands, const Gradient& out) {
  if (!out) return;
  if (out.array.shape() == operands.dy.shape()) {
    slots::elementwise(out.array, out.add, f, part, operands);
    return;
  }
  const Array full = empty_result(operands.dy.shape(), operands.a, operands.b);
  slots::elementwise(full, false, f, part, operands);
  sum_to(full, out);
}

}  // namespace

Shape broadcast_shape(const char* op, const Shape& a, const Shape& b) {
  Shape result = a.size() >= b.size() ? a : b;
  const Shape& shorter = a.size() >= b.size() ? b : a;
  for (int i = 0; i < shorter.size(); ++i) {
    int64_t& size = result[result.size() - shorter.size() + i];
    require(size == shorter[i] || size == 1 || shorter[i] == 1,
            "{}: the shapes {} and {} do not broadcast: {} against {}", op, a, b, size, shorter[i]);
    if (size == 1) size = shorter[i];
  }
  return result;
}

Array elementwise(const Elementwise& f, const Array& a, const Array& b) {
  Array y = empty_result(result_shape(f, a, b), a, b);
  slots::elementwise(y, false, f, Part::value, {.a = a, .b = b});
  return y;
}

void elementwise_into(const Elementwise& f, const Array& a, const Array& b, const Gradient& out) {
  if (!out) return;
  const Shape shape = result_shape(f, a, b);
  const Check check(f.name);
  check.that(broadcast_shape(f.name, shape, out.array.shape()) == out.array.shape(),
             "the result {} does not broadcast to the target {}", shape, out.array);
  check.typed("the target", out.array, a.dtype(), a);
  slots::elementwise(out.array, out.add, f, Part::value, {.a = a, .b = b});
}

Array addcmul(const Array& x, const Array& a, const Array& b) {
  const Elementwise times = {.function = Function::mul, .name = "addcmul"};
  const Elementwise plus = {.function = Function::combine, .q = 1, .name = "addcmul"};
  const Shape shape =
      broadcast_shape("addcmul", result_shape(plus, x, a), result_shape(times, a, b));
  Array y = empty_result(shape, x.shape() == shape ? x : a, b);
  if (!slots::addcmul.try_tuned(y, x, a, b)) elementwise_into(plus, x, elementwise(times, a, b), y);
  return y;
}

void elementwise_backward(const Elementwise& f, const Array& a, const Array& b, const Array& dy,
                          const Gradient& da, const Gradient& db) {
  const Check check(f.name);
  check.incoming(dy, result_shape(f, a, b), a);
  check.gradient("da", da, a);
  check.that(b || !db, "has no second input to take the gradient of");
  check.gradient("db", db, b);
  const Operands operands{.a = a, .b = b, .dy = dy};
  if (da && db && a.shape() == b.shape() && da.add == db.add &&
      slots::elementwise_gradients.try_tuned(da.array, db.array, da.add, f, operands)) {
    return;
  }
  if (da && db && a.shape() == dy.shape() && b.shape() != dy.shape() &&
      slots::modulation_gradients.try_tuned(dy, da, db, f, operands)) {
    return;
  }
  derivative(f, Part::by_a, operands, da);
  derivative(f, Part::by_b, operands, db);
}

}  // namespace tapegrad::kernels
