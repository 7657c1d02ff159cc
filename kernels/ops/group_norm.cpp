#include "kernels/slots/group_norm.h"

#include "kernels/checks.h"
#include "kernels/order.h"
#include "tapegrad/kernels/sum.h"

namespace tapegrad::kernels {

TAPEGRAD_SLOT(group_moments);
TAPEGRAD_SLOT(group_normalize);
TAPEGRAD_SLOT(group_normalize_backward);

namespace {

Array as_pixels(const Array& x) {
  if (!x) return x;
  return to_channels_last(x).view({x.size(0), x.size(1), x.shape().slice(2, x.dim()).numel()});
}

Array statistics(const Array& x, int64_t columns) {
  return Array::empty({x.size(0), columns}, full_precision(x.dtype()), x.device());
}

void check_arguments(const Check& check, const Array& x, const Array& weight, const Array& bias,
                     const GroupNormOptions& options) {
  check.floats("x", x);
  check.that(x.dim() >= 2, "x must be (N, C, ...), but is {}", x);
  check.that(options.groups > 0 && x.size(1) % options.groups == 0,
             "{} groups do not divide the {} channels of x {}", options.groups, x.size(1), x);
  check.that(options.eps >= 0, "eps must not be negative, but is {}", options.eps);
  check.parameter("weight", weight, {x.size(1)}, x);
  check.parameter("bias", bias, {x.size(1)}, x);
}

}  // namespace

Moments group_moments(const Array& x, int64_t groups, double eps) {
  Moments moments{.mean = statistics(x, groups), .rstd = statistics(x, groups)};
  if (x.numel() > 0) slots::group_moments(as_pixels(x), eps, moments);
  return moments;
}

Array group_normalize(const Array& x, const Normalization& norm) {
  Array y = empty_channels_last(x.shape(), x);
  if (x.numel() > 0) slots::group_normalize(as_pixels(x), norm, as_pixels(y));
  return y;
}

AffineGradients group_normalize_backward(const Array& x, const Normalization& norm, const Array& dy,
                                         const Gradient& dx) {
  AffineGradients affine{.weight = statistics(x, x.size(1)), .bias = statistics(x, x.size(1))};
  if (x.numel() == 0) return {zeros_like(affine.weight.layout()), zeros_like(affine.bias.layout())};
  write_in_order(dx, channels_last(x.dim()), [&](const Gradient& out) {
    slots::group_normalize_backward(as_pixels(x), norm, as_pixels(dy),
                                    {as_pixels(out.array), out.add}, affine);
  });
  return affine;
}

NormResult group_norm(const Array& x, const Array& weight, const Array& bias,
                      const GroupNormOptions& options) {
  check_arguments(Check("group_norm"), x, weight, bias, options);
  const Array ordered = to_channels_last(x);
  const Moments moments = group_moments(ordered, options.groups, options.eps);
  const Normalization norm{moments, for_each_sample(weight, x), for_each_sample(bias, x),
                           options.silu};
  return {.y = group_normalize(ordered, norm), .moments = moments};
}

void group_norm_backward(const Array& x, const Array& weight, const Array& bias,
                         const Moments& moments, const GroupNormOptions& options, const Array& dy,
                         const Gradient& dx, const Array& dweight, const Array& dbias) {
  const Check check("group_norm");
  check_arguments(check, x, weight, bias, options);
  check.that(moments.mean && moments.rstd, "the backward needs the forward's moments");
  check.parameter("mean", moments.mean, {x.size(0), options.groups}, x);
  check.parameter("rstd", moments.rstd, {x.size(0), options.groups}, x);
  check.incoming(dy, x.shape(), x);
  check.gradient("dx", dx, x);
  check.parameter("dweight", dweight, {x.size(1)}, x);
  check.parameter("dbias", dbias, {x.size(1)}, x);

  const Normalization norm{moments, for_each_sample(weight, x), for_each_sample(bias, x),
                           options.silu};
  const AffineGradients affine = group_normalize_backward(x, norm, dy, dx);
  sum_to(affine.weight, {dweight, true});
  sum_to(affine.bias, {dbias, true});
}

}  // namespace tapegrad::kernels
