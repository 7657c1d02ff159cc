#include "tapegrad/autograd/ops/compare.h"

#include <limits>

#include "autograd/onnx/tracer.h"
#include "autograd/ops/elementwise.h"
#include "autograd/ops/tangents.h"
#include "kernels/checks.h"
#include "tapegrad/autograd/ops/arithmetic.h"
#include "tapegrad/autograd/ops/factories.h"
#include "tapegrad/autograd/record.h"
#include "tapegrad/kernels/copy.h"
#include "tapegrad/kernels/index.h"

namespace tapegrad {
namespace {

/// Integers are compared in float64, which is exact up to 2^53.
Array as_floats(const Array& x) { return is_floating(x.dtype()) ? x : kernels::to(x, float64); }

Tensor compare(Function function, const Tensor& a, const Tensor& b) {
  const kernels::Check check("comparison");
  check.present("the first input", a.array());
  check.typed("the second input", b.array(), a.dtype(), a.array());
  const kernels::Elementwise f = {.function = function, .name = "comparison"};
  const Array y = kernels::elementwise(f, as_floats(a.array()), as_floats(b.array()));
  onnx::Tracer::note_arguments(f);
  return record("comparison", kernels::to(y, uint8), {a, b}, nullptr);
}

Tensor compare(Function function, const Tensor& x, double number, bool number_first = false) {
  kernels::Check("comparison").present("the tensor", x.array());
  const Tensor a = is_floating(x.dtype()) ? x : x.to(float64);
  const Tensor b = tensor(number, a.options());
  return number_first ? compare(function, b, a) : compare(function, a, b);
}

bool all_set(const Tensor& mask) { return (mask == 0).sum().item() == 0; }

/// The diagonal that each element of a matrix of x lies on.
Tensor diagonals(const char* op, const Tensor& x) {
  kernels::Check(op).that(x.dim() >= 2, "x must be (..., rows, columns), but is {}", x.array());
  const TensorOptions exact = {.dtype = float64, .device = x.device()};
  return arange(x.size(-1), exact) - arange(x.size(-2), exact).unsqueeze(1);
}

Tensor exactly(const char* op, const Tensor& x) {
  kernels::Check(op).present("each input", x.array());
  return x.detach().to({.dtype = float64, .device = cpu});
}

}  // namespace

Tensor operator<(const Tensor& a, const Tensor& b) { return compare(Function::less, a, b); }
Tensor operator<=(const Tensor& a, const Tensor& b) { return compare(Function::less_equal, a, b); }
Tensor operator==(const Tensor& a, const Tensor& b) { return compare(Function::equal, a, b); }
Tensor operator!=(const Tensor& a, const Tensor& b) { return compare(Function::not_equal, a, b); }

Tensor operator<(const Tensor& a, double b) { return compare(Function::less, a, b); }
Tensor operator<=(const Tensor& a, double b) { return compare(Function::less_equal, a, b); }
Tensor operator>(const Tensor& a, double b) { return compare(Function::less, a, b, true); }
Tensor operator>=(const Tensor& a, double b) { return compare(Function::less_equal, a, b, true); }
Tensor operator==(const Tensor& a, double b) { return compare(Function::equal, a, b); }
Tensor operator!=(const Tensor& a, double b) { return compare(Function::not_equal, a, b); }

Tensor isfinite(const Tensor& x) {
  const Array size =
      kernels::elementwise({.function = Function::abs, .name = "isfinite"}, as_floats(x.array()));
  const Tensor finite = Tensor(size) < std::numeric_limits<double>::infinity();
  return record("isfinite", finite.array(), {x}, nullptr);
}

Tensor where(const Tensor& condition, const Tensor& a, const Tensor& b) {
  return record("where", kernels::where(condition.array(), a.array(), b.array()), {a, b, condition},
                [condition = save(condition)](const Array& dy, Gradients& dx) {
                  kernels::where_backward(*condition, dy, dx[0], dx[1]);
                },
                {[condition = save(condition)](Inputs /*x*/, Inputs v) {
                   const Tensor zero = zeros({}, tangents::any(v).options());
                   return where(Tensor(*condition), v[0].defined() ? v[0] : zero,
                                v[1].defined() ? v[1] : zero);
                 },
                 Tangent::Reads::nothing});
}

Tensor where(const Tensor& condition, const Tensor& a, double b) {
  return where(condition, a, tensor(b, a.options()));
}

Tensor where(const Tensor& condition, double a, const Tensor& b) {
  return where(condition, tensor(a, b.options()), b);
}

Tensor masked_fill(const Tensor& x, const Tensor& mask, double value) {
  const kernels::Check check("masked_fill");
  check.present("x", x.array());
  check.present("the mask", mask.array());
  check.typed("the mask", mask.array(), uint8, x.array());
  check.that(kernels::broadcast_shape("masked_fill", x.shape(), mask.shape()) == x.shape(),
             "the mask {} must broadcast to x {}", mask.shape(), x.shape());
  return where(mask, value, x);
}

Tensor tril(const Tensor& x, int64_t diagonal) {
  return where(diagonals("tril", x) <= static_cast<double>(diagonal), x, 0);
}

Tensor triu(const Tensor& x, int64_t diagonal) {
  return where(diagonals("triu", x) >= static_cast<double>(diagonal), x, 0);
}

bool equal(const Tensor& a, const Tensor& b) {
  const Tensor first = exactly("equal", a);
  const Tensor second = exactly("equal", b);
  if (a.shape() != b.shape()) return false;
  if (a.dtype() == int64 && b.dtype() == int64)
    return a.to_vector<int64_t>() == b.to_vector<int64_t>();
  return all_set(first == second);
}

bool allclose(const Tensor& a, const Tensor& b, const Tolerance& tolerance) {
  const Tensor first = exactly("allclose", a);
  const Tensor second = exactly("allclose", b);
  kernels::broadcast_shape("allclose", a.shape(), b.shape());
  const Tensor near = (first - second).abs() <= tolerance.atol + (tolerance.rtol * second.abs());
  return all_set(where(isfinite(second), near, first == second));
}

}  // namespace tapegrad
