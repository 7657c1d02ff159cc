#include "tapegrad/autograd/ops/reduce.h"

#include <algorithm>
#include <utility>

#include "autograd/onnx/tracer.h"
#include "autograd/ops/elementwise.h"
#include "kernels/dims.h"
#include "tapegrad/autograd/ops/arithmetic.h"
#include "tapegrad/autograd/ops/compare.h"
#include "tapegrad/autograd/record.h"
#include "tapegrad/kernels/copy.h"
#include "tapegrad/kernels/reduce.h"
#include "tapegrad/kernels/sum.h"

namespace tapegrad {
namespace {

using kernels::Check;

/// The shapes of one reduction.
struct Reduced {
  Reduced(const char* op, const Tensor& x, const Dims& dims, bool keepdim)
      : dims(dims), kept(reduced_shape(Check(op), x.array(), dims)) {
    const auto listed = listed_dims(Check(op), x.array(), dims);
    for (int dim = 0; dim < x.dim(); ++dim) {
      if (listed[dim]) count *= static_cast<double>(x.size(dim));
      if (keepdim || !listed[dim]) result.push_back(kept[dim]);
    }
  }

  Dims dims;
  /// With size 1 in the reduced dimensions.
  Shape kept;
  Shape result;
  /// How many elements make one of the result.
  double count = 1;
};

/// A sum over everything is nearly always a loss, which stays in full precision.
Dtype result_dtype(const Tensor& x, const Dims& dims) {
  return dims.empty() ? full_precision(x.dtype()) : x.dtype();
}

Tensor scaled_sum(const char* op, const Tensor& x, const Reduced& shapes, double scale,
                  Dtype dtype) {
  onnx::Tracer::note_arguments(shapes.dims, scale);
  Check(op).floats("x", x.array());
  const Array y = Array::empty(shapes.kept, dtype, x.device());
  kernels::sum_to(x.array(), y, scale);
  return record(
      op, y.view(shapes.result), {x},
      [kept = shapes.kept, shape = x.shape(), dtype = x.dtype(), scale](const Array& dy,
                                                                        Gradients& dx) {
        const Array each = scale == 1 ? dy : kernels::elementwise({.p = scale}, dy);
        dx.pass(0, kernels::to(each, dtype).view(kept).expand(shape));
      },
      linear_tangent([op, shapes, scale](const Tensor& v) {
        return scaled_sum(op, v, shapes, scale, v.dtype());
      }));
}

/// Integers are computed in float64, which is exact up to 2^53.
Tensor widened(const char* op, const Tensor& x) {
  Check(op).present("x", x.array());
  return is_floating(x.dtype()) ? x : x.to(float64);
}

Tensor in_full_precision(const char* op, const Tensor& x) {
  Check(op).floats("x", x.array());
  return x.to(full_precision(x.dtype()));
}

Tensor largest(const char* op, const Tensor& x, const Dims& dims, bool keepdim) {
  onnx::Tracer::note_arguments(dims, 1.0);
  const Reduced shapes(op, x, dims, keepdim);
  Check(op).that(shapes.count > 0, "x {} has no values to choose from", x.shape());
  const Array y = kernels::amax(x.array(), dims);
  return record(
      op, y.view(shapes.result), {x},
      [x = save(x), y = save(y)](const Array& dy, Gradients& dx) {
        kernels::amax_backward(*x, *y, dy.view(y->shape()), dx[0]);
      },
      [dims, keepdim](Inputs x, Inputs v) {
        const Tensor wins = (x[0] == amax(x[0].detach(), dims, true)).to(v[0].dtype());
        return sum(wins * v[0], dims, keepdim) / sum(wins, dims, keepdim);
      });
}

}  // namespace

Tensor sum(const Tensor& x, const Dims& dims, bool keepdim) {
  if (!is_floating(x.dtype())) return sum(x.to(float64), dims, keepdim).to(int64);
  return scaled_sum("sum", x, Reduced("sum", x, dims, keepdim), 1, result_dtype(x, dims));
}

Tensor mean(const Tensor& x, const Dims& dims, bool keepdim) {
  const Reduced shapes("mean", x, dims, keepdim);
  return scaled_sum("mean", x, shapes, 1 / shapes.count, result_dtype(x, dims));
}

Tensor var(const Tensor& x, const Dims& dims, const VarOptions& options) {
  const Reduced shapes("var", x, dims, options.keepdim);
  const Tensor precise = in_full_precision("var", x);
  const Tensor squares = (precise - mean(precise, dims, true)).square();
  const double scale = 1 / std::max(shapes.count - options.correction, 0.0);
  return scaled_sum("var", squares, shapes, scale, squares.dtype()).to(result_dtype(x, dims));
}

Tensor norm(const Tensor& x, const Dims& dims, bool keepdim) {
  const Reduced shapes("norm", x, dims, keepdim);
  const Tensor precise = in_full_precision("norm", x);
  const Array y = precise.detach().square().sum(dims, true).sqrt().array();
  onnx::Tracer::note_arguments(dims);
  const Tensor result = record(
      "norm", y.view(shapes.result), {precise},
      [x = save(precise), y = save(y)](const Array& dy, Gradients& dx) {
        // Where the norm is 0, x is too, and any divisor but 0 will do.
        const Array divisor = kernels::elementwise({.function = Function::equal}, *y,
                                                   kernels::zeros({}, dy.dtype(), dy.device()));
        kernels::assign(*y, {divisor, true});
        const Array gain =
            kernels::elementwise({.function = Function::div}, dy.view(y->shape()), divisor);
        kernels::elementwise_into({.function = Function::mul}, *x, gain, dx[0]);
      },
      [dims, keepdim](Inputs x, Inputs v) {
        const Tensor length = norm(x[0], dims, true);
        const Tensor is_zero = length == 0;
        return sum(where(is_zero, 0, x[0] / where(is_zero, 1, length)) * v[0], dims, keepdim);
      });
  return result.to(result_dtype(x, dims));
}

Tensor amax(const Tensor& x, const Dims& dims, bool keepdim) {
  return largest("amax", widened("amax", x), dims, keepdim).to(x.dtype());
}

Tensor amin(const Tensor& x, const Dims& dims, bool keepdim) {
  return (-largest("amin", -widened("amin", x), dims, keepdim)).to(x.dtype());
}

Tensor logsumexp(const Tensor& x, const Dims& dims, bool keepdim) {
  const Reduced shapes("logsumexp", x, dims, keepdim);
  const Tensor precise = in_full_precision("logsumexp", x);
  if (shapes.count == 0) return sum(x, dims, keepdim).log();
  const Tensor top = amax(precise.detach(), dims, true);
  const Tensor total = (precise - where(isfinite(top), top, 0)).exp().sum(dims, true);
  // The total is at least 1 unless all of x is -inf, where the logarithm's slope must stay finite.
  return (total.clamp(0.5).log() + top).reshape(shapes.result).to(result_dtype(x, dims));
}

Tensor argmax(const Tensor& x, int dim, bool keepdim) {
  const Tensor floats = widened("argmax", x);
  onnx::Tracer::note_arguments(dim);
  const Tensor positions =
      record("argmax", kernels::argmax(floats.array(), dim), {floats}, nullptr);
  return keepdim ? positions : positions.squeeze(dim);
}

Tensor cumsum(const Tensor& x, int dim) {
  if (!is_floating(x.dtype())) return cumsum(x.to(float64), dim).to(int64);
  onnx::Tracer::note_arguments(dim);
  return record(
      "cumsum", kernels::cumsum(x.array(), dim), {x},
      [dim](const Array& dy, Gradients& dx) { kernels::cumsum_backward(dy, dim, dx[0]); },
      linear_tangent([dim](const Tensor& v) { return cumsum(v, dim); }));
}

Tensor Tensor::sum(const Dims& dims, bool keepdim) const {
  return tapegrad::sum(*this, dims, keepdim);
}
Tensor Tensor::mean(const Dims& dims, bool keepdim) const {
  return tapegrad::mean(*this, dims, keepdim);
}

}  // namespace tapegrad
