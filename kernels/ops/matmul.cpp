#include "tapegrad/kernels/matmul.h"

#include "kernels/checks.h"
#include "kernels/slots/matmul.h"
#include "tapegrad/kernels/copy.h"
#include "tapegrad/kernels/elementwise.h"
#include "tapegrad/kernels/sum.h"

namespace tapegrad::kernels {

TAPEGRAD_SLOT(matmul);
TAPEGRAD_SLOT(symmetric_matmul);
TAPEGRAD_SLOT(linear);

namespace {

Shape leading(const Array& x, int trailing) { return x.shape().slice(0, x.dim() - trailing); }

Shape extended(Shape shape, std::initializer_list<int64_t> sizes) {
  for (const int64_t size : sizes) shape.push_back(size);
  return shape;
}

Shape batch_shape(const Array& a, const Array& b) {
  return broadcast_shape("matmul", leading(a, 2), leading(b, 2));
}

Shape product_shape(const Array& a, const Array& b) {
  const Check check("matmul");
  check.floats("a", a);
  check.floats("b", b);
  check.typed("b", b, a.dtype(), a);
  check.that(a.dim() >= 2 && b.dim() >= 2, "takes matrices, but got {} and {}", a, b);
  check.that(a.size(-1) == b.size(-2), "a {} has {} columns, but b {} has {} rows", a, a.size(-1),
             b, b.size(-2));
  return extended(batch_shape(a, b), {a.size(-2), b.size(-1)});
}

Array as_rows(const Array& x) { return reshape(x, {leading(x, 1).numel(), x.size(-1)}); }

Shape linear_shape(const Array& x, const Array& weight) {
  const Check check("linear");
  check.floats("x", x);
  check.floats("weight", weight, 2);
  check.parameter("weight", weight, weight.shape(), x);
  check.that(x.dim() > 0 && x.size(-1) == weight.size(1),
             "weight {} takes {} features, but x is {}", weight, weight.size(1), x);
  return extended(leading(x, 1), {weight.size(0)});
}

}  // namespace

void multiply(const Array& a, const Array& b, const Gradient& out) {
  if (!out) return;
  if (a.numel() == 0 || b.numel() == 0) {
    if (!out.add) fill(out.array, 0);
    return;
  }
  const Shape batch = batch_shape(a, b);
  const Shape flat = {batch.numel(), a.size(-2), b.size(-1)};
  const auto stacked = [&](const Array& x) {
    return reshape(x.expand(extended(batch, {x.size(-2), x.size(-1)})),
                   {flat[0], x.size(-2), x.size(-1)});
  };
  if (out.array.numel() == flat.numel()) {
    if (const std::optional<Array> c = out.array.try_view(flat)) {
      slots::matmul(stacked(a), stacked(b), {*c, out.add});
      return;
    }
  }
  const Array c = Array::empty(flat, out.array.dtype(), a.device());
  slots::matmul(stacked(a), stacked(b), c);
  Shape whole = extended(batch, {flat[1], flat[2]});
  while (whole.size() < out.array.dim()) whole.insert(0, 1);
  sum_to(c.view(whole), out);
}

Array matmul(const Array& a, const Array& b) {
  Array y = Array::empty(product_shape(a, b), a.dtype(), a.device());
  if (b.dim() == 2) {
    multiply(as_rows(a), b, as_rows(y));
  } else {
    multiply(a, b, y);
  }
  return y;
}

Array symmetric_product(const Array& a, const Array& b) {
  Array y = Array::empty(product_shape(a, b), a.dtype(), a.device());
  if (!slots::symmetric_matmul.try_tuned(a, b, y)) multiply(a, b, y);
  return y;
}

void matmul_backward(const Array& a, const Array& b, const Array& dy, const Gradient& da,
                     const Gradient& db) {
  const Check check("matmul");
  check.incoming(dy, product_shape(a, b), a);
  check.gradient("da", da, a);
  check.gradient("db", db, b);
  multiply(dy, b.transpose(-1, -2), da);
  if (db && b.dim() == 2) {
    multiply(as_rows(a).transpose(0, 1), as_rows(dy), db);
  } else {
    multiply(a.transpose(-1, -2), dy, db);
  }
}

Array linear(const Array& x, const Array& weight, const Array& bias) {
  Array y = Array::empty(linear_shape(x, weight), x.dtype(), x.device());
  Check("linear").parameter("bias", bias, {weight.size(0)}, x);
  const Array rows = as_rows(x);
  const Array cast = to(weight, x.dtype());
  if (bias && rows.numel() > 0 && y.numel() > 0 &&
      slots::linear.try_tuned(rows, cast, bias, as_rows(y))) {
    return y;
  }
  if (bias) copy(bias, y);
  multiply(rows, cast.transpose(0, 1), {as_rows(y), bias.defined()});
  return y;
}

void linear_backward(const Array& x, const Array& weight, const Array& dy, const Gradient& dx,
                     const Array& dweight, const Array& dbias) {
  const Check check("linear");
  check.incoming(dy, linear_shape(x, weight), x);
  check.gradient("dx", dx, x);
  check.parameter("dweight", dweight, weight.shape(), x);
  check.parameter("dbias", dbias, {weight.size(0)}, x);

  const Array rows = as_rows(dy);
  if (dx) {
    const Array cast = to(weight, x.dtype());
    if (const auto flat = dx.array.try_view({rows.size(0), x.size(-1)})) {
      multiply(rows, cast, {*flat, dx.add});
    } else {
      multiply(dy, cast, dx);
    }
  }
  if (dweight) multiply(rows.transpose(0, 1), as_rows(x), {dweight, true});
  sum_to(rows, {dbias, true});
}

}  // namespace tapegrad::kernels
