#include "tapegrad/autograd/ops/arithmetic.h"

#include <cmath>

#include "autograd/host_reads.h"
#include "autograd/onnx/tracer.h"
#include "autograd/ops/elementwise.h"
#include "autograd/ops/tangents.h"
#include "autograd/recording.h"
#include "kernels/checks.h"
#include "tapegrad/autograd/ops/factories.h"
#include "tapegrad/autograd/record.h"
#include "tapegrad/kernels/copy.h"
#include "tapegrad/kernels/sum.h"

namespace tapegrad {
namespace {

/// Integers are computed in float64, which is exact up to 2^53.
Tensor on_integers(const kernels::Elementwise& f, const Tensor& a, const Tensor& b) {
  const kernels::Check check(f.name);
  check.typed("the second input", b.array(), a.dtype(), a.array());
  check.that(f.p == std::trunc(f.p) && f.q == std::trunc(f.q),
             "a fraction does not go with a tensor of {}; convert it with to(float32)", a.dtype());
  const Array y =
      kernels::elementwise(f, kernels::to(a.array(), float64), kernels::to(b.array(), float64));
  onnx::Tracer::note_arguments(f);
  return record(f.name, kernels::to(y, a.dtype()), {a, b}, nullptr);
}

Tensor nonlinear(const kernels::Elementwise& f, const Tensor& a, const Tensor& b) {
  return is_floating(a.dtype()) ? record_elementwise(f, a, b) : on_integers(f, a, b);
}

/// An affine function or a weighted sum, whose backward needs no input and often no copy.
Tensor linear_function(const kernels::Elementwise& f, const Tensor& a, const Tensor& b = {}) {
  onnx::Tracer::note_arguments(f);
  HostReads::note({f.p, f.q});
  if (!is_floating(a.dtype())) return on_integers(f, a, b);
  Array y = kernels::elementwise(f, a.array(), b.array());
  if (active_tape() == nullptr) return record(f.name, std::move(y), {a, b}, nullptr);
  const std::array passes = {f.p == 1 && a.shape() == y.shape(),
                             f.q == 1 && b.shape() == y.shape()};
  return record(f.name, std::move(y), {a, b},
                [passes, weights = std::array{f.p, f.q}](const Array& dy, Gradients& dx) {
                  for (size_t i = 0; i < 2; ++i) {
                    if (passes[i]) {
                      dx.pass(i, dy);
                    } else {
                      kernels::sum_to(dy, dx[i], weights[i]);
                    }
                  }
                },
                {[p = f.p, q = f.q](Inputs /*x*/, Inputs v) {
                   const auto part = [](const Tensor& t, double weight) {
                     return weight == 1 || !t.defined() ? t : t * weight;
                   };
                   return tangents::plus(part(v[0], p), part(v[1], q));
                 },
                 Tangent::Reads::nothing});
}

Tensor affine(const char* op, const Tensor& x, double scale, double offset) {
  return linear_function({.function = Function::affine, .p = scale, .q = offset, .name = op}, x);
}

Tensor combine(const char* op, double p, const Tensor& a, double q, const Tensor& b) {
  return linear_function({.function = Function::combine, .p = p, .q = q, .name = op}, a, b);
}

}  // namespace

Tensor neg(const Tensor& x) { return affine("neg", x, -1, 0); }
Tensor add(const Tensor& a, const Tensor& b) { return combine("add", 1, a, 1, b); }
Tensor sub(const Tensor& a, const Tensor& b) { return combine("sub", 1, a, -1, b); }

Tensor weighted_sum(double p, const Tensor& a, double q, const Tensor& b) {
  return combine("weighted_sum", p, a, q, b);
}

Tensor mul(const Tensor& a, const Tensor& b) {
  return nonlinear({.function = Function::mul, .name = "mul"}, a, b);
}

Tensor addcmul(const Tensor& x, const Tensor& a, const Tensor& b) {
  Array y = kernels::addcmul(x.array(), a.array(), b.array());
  return record(
      "addcmul", std::move(y), {x, a, b},
      [shape = x.shape(), a = save(a), b = save(b)](const Array& dy, Gradients& dx) {
        const Shape product = kernels::broadcast_shape("addcmul", a->shape(), b->shape());
        const Array dproduct =
            product == dy.shape() ? dy : Array::empty(product, dy.dtype(), dy.device());
        if (product != dy.shape()) kernels::sum_to(dy, dproduct);
        kernels::elementwise_backward({.function = Function::mul, .name = "addcmul"}, *a, *b,
                                      dproduct, dx[1], dx[2]);
        shape == dy.shape() ? dx.pass(0, dy) : kernels::sum_to(dy, dx[0]);
      },
      [](Inputs x, Inputs v) {
        using namespace tangents;
        return plus(v[0], plus(times(v[1], x[2]), times(v[2], x[1])));
      });
}

Tensor div(const Tensor& a, const Tensor& b) {
  return record_elementwise({.function = Function::div, .name = "div"}, a, b);
}

Tensor maximum(const Tensor& a, const Tensor& b) {
  return nonlinear({.function = Function::maximum, .name = "maximum"}, a, b);
}

Tensor minimum(const Tensor& a, const Tensor& b) {
  return nonlinear({.function = Function::minimum, .name = "minimum"}, a, b);
}

Tensor atan2(const Tensor& y, const Tensor& x) {
  return record_elementwise({.function = Function::atan2, .name = "atan2"}, y, x);
}

Tensor lerp(const Tensor& a, const Tensor& b, const Tensor& weight) {
  const kernels::Check check("lerp");
  check.floats("a", a.array());
  for (const auto& [name, other] : {std::pair{"b", &b}, {"the weight", &weight}}) {
    check.present(name, other->array());
    check.typed(name, other->array(), a.dtype(), a.array());
  }
  const Shape shape = kernels::broadcast_shape("lerp", a.shape(), b.shape());
  kernels::broadcast_shape("lerp", shape, weight.shape());
  return addcmul(a, b - a, weight);
}

Tensor lerp(const Tensor& a, const Tensor& b, double weight) {
  return combine("lerp", 1 - weight, a, weight, b);
}

Tensor operator+(const Tensor& a, double b) { return affine("add", a, 1, b); }
Tensor operator*(const Tensor& a, double b) { return affine("mul", a, b, 0); }
Tensor operator-(double a, const Tensor& b) { return affine("sub", b, -1, a); }

Tensor operator/(const Tensor& a, double b) {
  kernels::Check("div").floats("the input", a.array());
  if (is_half(a.dtype())) return affine("div", a, 1 / b, 0);  // b may not fit into 16 bits.
  // Multiplying by 1 / b would round twice, and make 41 / 41 less than 1.
  const kernels::Elementwise f = {.function = Function::div, .name = "div"};
  const Tensor divisor = tensor(b, a.options());
  onnx::Tracer::note_arguments(f);
  return record(
      "div", kernels::elementwise(f, a.array(), divisor.array()), {a, divisor},
      [b](const Array& dy, Gradients& dx) { kernels::sum_to(dy, dx[0], 1 / b); },
      linear_tangent([b](const Tensor& v) { return v / b; }));
}

Tensor operator/(double a, const Tensor& b) {
  return record_elementwise({.function = Function::reciprocal, .p = a, .name = "div"}, b);
}

}  // namespace tapegrad
