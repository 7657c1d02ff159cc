#include "kernels/slots/norm.h"

#include "kernels/dims.h"
#include "tapegrad/kernels/copy.h"
#include "tapegrad/kernels/elementwise.h"
#include "tapegrad/kernels/norm.h"

namespace tapegrad::kernels {

TAPEGRAD_SLOT(normalize);
TAPEGRAD_SLOT(normalize_backward);
TAPEGRAD_SLOT(batch_norm);
TAPEGRAD_SLOT(batch_norm_backward);

namespace {

Array statistics(const Shape& shape, const Array& x) {
  return Array::empty(shape, full_precision(x.dtype()), x.device());
}

/// The shape of a norm's parameters, as the caller has them and with the rank of x.
struct Affine {
  Shape shape = {};
  Shape aligned = {};

  /// Checks `values`, and gives them as the slots take them.
  Array operator()(const Check& check, const char* name, const Array& values,
                   const Array& x) const {
    check.parameter(name, values, shape, x);
    return values ? contiguous(values).view(aligned) : values;
  }
};

/// The last dimensions of x: as many as `parameter` has, or else one.
Affine trailing(const Check& check, const Array& x, const Array& parameter) {
  check.floats("x", x);
  const int count = parameter ? parameter.dim() : 1;
  check.that(count >= 1 && count <= x.dim(), "cannot normalise the last {} dimensions of x {}",
             count, x);
  Affine affine{.shape = x.shape().slice(x.dim() - count, x.dim()), .aligned = x.shape()};
  for (int dim = 0; dim < x.dim() - count; ++dim) affine.aligned[dim] = 1;
  return affine;
}

Shape leading(const Array& x, const Affine& affine) {
  Shape shape = x.shape();
  for (int dim = x.dim() - affine.shape.size(); dim < x.dim(); ++dim) shape[dim] = 1;
  return shape;
}

Affine channels(const Check& check, const Array& x) {
  check.floats("x", x);
  check.that(x.dim() >= 2, "x must be (N, C, ...), but is {}", x);
  return {.shape = {x.size(1)}, .aligned = with_size(Shape::filled(x.dim(), 1), 1, x.size(1))};
}

/// The shape of `values`, which must be that of x with some sizes set to 1.
Affine shared_along(const Check& check, const char* name, const Array& values, const Array& x) {
  check.floats("the input", x);
  check.present(name, values);
  bool fits = values.dim() == x.dim();
  for (int dim = 0; fits && dim < x.dim(); ++dim) {
    fits = values.size(dim) == 1 || values.size(dim) == x.size(dim);
  }
  check.that(fits, "{} must be {} with size 1 where the norm is taken, but is {}", name, x, values);
  return {.shape = values.shape(), .aligned = values.shape()};
}

Moments checked_moments(const Check& check, const Moments& moments, const Affine& layout,
                        const Array& x, bool centred) {
  check.present("rstd", moments.rstd);
  if (centred) check.present("the mean", moments.mean);
  return {.mean = centred ? layout(check, "the mean", moments.mean, x) : Array(),
          .rstd = layout(check, "rstd", moments.rstd, x)};
}

NormResult forward(const Check& check, const Array& x, const Shape& rows, Norm norm) {
  check.that(norm.eps >= 0, "eps must not be negative, but is {}", norm.eps);
  norm.moments.rstd = statistics(rows, x);
  if (norm.divisor == Divisor::deviation) norm.moments.mean = statistics(rows, x);
  const Array y = Array::empty_like(x);
  slots::normalize(x, norm, y);
  return {.y = y, .moments = norm.moments};
}

struct Targets {
  Gradient dx = {};
  Array dweight = {};
  Array dbias = {};
};

void backward(const Check& check, const decltype(slots::normalize_backward)& slot, const Array& x,
              const Norm& norm, const Affine& affine, const Array& dy, const Targets& targets) {
  check.incoming(dy, x.shape(), x);
  check.gradient("dx", targets.dx, x);
  check.parameter("dweight", targets.dweight, affine.shape, x);
  check.parameter("dbias", targets.dbias, affine.shape, x);
  NormSums sums;
  if (targets.dweight || targets.dbias) {
    sums = {.dweight = statistics(affine.aligned, x), .dbias = statistics(affine.aligned, x)};
  }
  const Shape order = x.layout().order();
  slot(to_order(x, order), norm, to_order(dy, order), targets.dx, sums);
  if (targets.dweight) assign(sums.dweight.view(affine.shape), {targets.dweight, true});
  if (targets.dbias) assign(sums.dbias.view(affine.shape), {targets.dbias, true});
}

/// The backward of any norm whose moments have the rank of x.
void backward(const Check& check, const Array& x, Norm norm, const Affine& affine, const Array& dy,
              const Targets& targets) {
  const Affine rows = shared_along(check, "rstd", norm.moments.rstd, x);
  norm.moments = checked_moments(check, norm.moments, rows, x, norm.divisor == Divisor::deviation);
  norm.weight = affine(check, "the weight", norm.weight, x);
  backward(check, slots::normalize_backward, x, norm, affine, dy, targets);
}

void blend(const Array& running, double momentum, const Array& batch, double gain) {
  if (!running) return;
  elementwise_into({.function = Function::combine, .p = 1 - momentum, .q = momentum * gain},
                   running, batch.view(running.shape()), running);
}

}  // namespace

NormResult layer_norm(const Array& x, const Array& weight, const Array& bias, double eps) {
  const Check check("layer_norm");
  const Affine affine = trailing(check, x, weight ? weight : bias);
  return forward(check, x, leading(x, affine),
                 {.eps = eps,
                  .weight = affine(check, "the weight", weight, x),
                  .bias = affine(check, "the bias", bias, x)});
}

void layer_norm_backward(const Array& x, const Array& weight, const Moments& moments,
                         const Array& dy, const Gradient& dx, const Array& dweight,
                         const Array& dbias) {
  const Check check("layer_norm");
  backward(check, x, {.moments = moments, .weight = weight},
           trailing(check, x, weight ? weight : dbias), dy, {dx, dweight, dbias});
}

NormResult rms_norm(const Array& x, const Array& weight, double eps) {
  const Check check("rms_norm");
  const Affine affine = trailing(check, x, weight);
  return forward(check, x, leading(x, affine),
                 {.divisor = Divisor::root_mean_square,
                  .eps = eps,
                  .weight = affine(check, "the weight", weight, x)});
}

void rms_norm_backward(const Array& x, const Array& weight, const Moments& moments, const Array& dy,
                       const Gradient& dx, const Array& dweight) {
  const Check check("rms_norm");
  backward(check, x, {.divisor = Divisor::root_mean_square, .moments = moments, .weight = weight},
           trailing(check, x, weight), dy, {dx, dweight});
}

NormResult normalize(const Array& x, int dim, double eps) {
  const Check check("normalize");
  check.floats("x", x);
  return forward(check, x, reduced_shape(check, x, {dim}),
                 {.divisor = Divisor::length, .eps = eps});
}

void normalize_backward(const Array& x, const Moments& moments, double eps, const Array& dy,
                        const Gradient& dx) {
  backward(Check("normalize"), x, {.divisor = Divisor::length, .eps = eps, .moments = moments}, {},
           dy, {dx});
}

NormResult weight_norm(const Array& v, const Array& g) {
  const Check check("weight_norm");
  const Affine affine = shared_along(check, "g", g, v);
  return forward(
      check, v, g.shape(),
      {.divisor = Divisor::length, .eps = weight_norm_eps, .weight = affine(check, "g", g, v)});
}

void weight_norm_backward(const Array& v, const Array& g, const Moments& moments, const Array& dy,
                          const Gradient& dv, const Array& dg) {
  const Check check("weight_norm");
  backward(check, v,
           {.divisor = Divisor::length, .eps = weight_norm_eps, .moments = moments, .weight = g},
           shared_along(check, "g", g, v), dy, {dv, dg});
}

NormResult batch_norm(const Array& x, const Array& weight, const Array& bias,
                      const Array& running_mean, const Array& running_var,
                      const BatchNormOptions& options) {
  const Check check("batch_norm");
  const Affine affine = channels(check, x);
  check.that(options.eps >= 0, "eps must not be negative, but is {}", options.eps);
  Norm norm{.eps = options.eps,
            .weight = affine(check, "the weight", weight, x),
            .bias = affine(check, "the bias", bias, x)};
  const Array mean = affine(check, "running_mean", running_mean, x);
  const Array variance = affine(check, "running_var", running_var, x);
  const Array y = Array::empty_like(x);
  if (options.training) {
    const auto count = static_cast<double>(with_size(x.shape(), 1, 1).numel());
    check.that(count > 1, "training needs more than one value per channel, but x is {}", x);
    check.that(options.momentum >= 0 && options.momentum <= 1,
               "momentum must be from 0 to 1, but is {}", options.momentum);
    norm.moments = {.mean = statistics(affine.aligned, x), .rstd = statistics(affine.aligned, x)};
    const Array batch_variance = statistics(affine.aligned, x);
    slots::batch_norm(x, norm, y, batch_variance);
    blend(running_mean, options.momentum, norm.moments.mean, 1);
    blend(running_var, options.momentum, batch_variance, count / (count - 1));
  } else {
    check.that(mean && variance, "needs running_mean and running_var unless it is training");
    norm.divisor = Divisor::given;
    norm.moments = {.mean = clone(mean),
                    .rstd = elementwise({.function = Function::rsqrt},
                                        elementwise({.q = options.eps}, variance))};
    slots::batch_norm(x, norm, y, {});
  }
  return {.y = y,
          .moments = {norm.moments.mean.view(affine.shape), norm.moments.rstd.view(affine.shape)}};
}

void batch_norm_backward(const Array& x, const Array& weight, const Moments& moments,
                         const BatchNormOptions& options, const Array& dy, const Gradient& dx,
                         const Array& dweight, const Array& dbias) {
  const Check check("batch_norm");
  const Affine affine = channels(check, x);
  const Norm norm{.divisor = options.training ? Divisor::deviation : Divisor::given,
                  .moments = checked_moments(check, moments, affine, x, true),
                  .weight = affine(check, "the weight", weight, x)};
  backward(check, slots::batch_norm_backward, x, norm, affine, dy, {dx, dweight, dbias});
}

}  // namespace tapegrad::kernels
