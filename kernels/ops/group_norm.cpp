#include "kernels/slots/group_norm.h"

#include "kernels/checks.h"
#include "kernels/order.h"
#include "tapegrad/kernels/sum.h"

namespace tapegrad::kernels {

TAPEGRAD_SLOT(group_moments);
TAPEGRAD_SLOT(group_normalize);
TAPEGRAD_SLOT(group_normalize_backward);
TAPEGRAD_SLOT(fused_group_norm);
TAPEGRAD_SLOT(fused_group_norm_backward);

namespace {

Array as_pixels(const Array& x) {
  if (!x) return x;
  return to_channels_last(x).view({x.size(0), x.size(1), x.shape().slice(2, x.dim()).numel()});
}

Array statistics(const Array& x, int64_t columns) {
  return Array::empty({x.size(0), columns}, full_precision(x.dtype()), x.device());
}

/// The pixels of x with the norm's shift added, for the slots that do not take one.
Array shifted_pixels(const Array& x, const Normalization& norm) {
  if (!norm.shift) return as_pixels(x);
  Array sum = clone(as_pixels(x));
  assign(norm.shift.unsqueeze(2), {sum, true});
  return sum;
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

Moments empty_moments(const Array& x, int64_t groups) {
  return {.mean = statistics(x, groups), .rstd = statistics(x, groups)};
}

void measure_groups(const Array& x, double eps, const Moments& moments) {
  if (x.numel() > 0) slots::group_moments(as_pixels(x), eps, moments);
}

Array group_normalize(const Array& x, const Normalization& norm) {
  Array y = empty_channels_last(x.shape(), x);
  if (x.numel() > 0) slots::group_normalize(shifted_pixels(x, norm), norm, as_pixels(y));
  return y;
}

Array measure_and_normalize(const Array& x, double eps, const Normalization& norm) {
  Array y = empty_channels_last(x.shape(), x);
  if (x.numel() == 0 || slots::fused_group_norm.try_tuned(as_pixels(x), eps, norm, as_pixels(y)))
    return y;
  const Array pixels = shifted_pixels(x, norm);
  slots::group_moments(pixels, eps, norm.moments);
  slots::group_normalize(pixels, norm, as_pixels(y));
  return y;
}

AffineGradients group_normalize_backward(const Array& x, const Normalization& norm, const Array& dy,
                                         const Gradient& dx, const Array& addend) {
  AffineGradients affine{.weight = statistics(x, x.size(1)), .bias = statistics(x, x.size(1))};
  if (x.numel() == 0) return {zeros_like(affine.weight.layout()), zeros_like(affine.bias.layout())};
  if (norm.shift && dx) affine.shift = statistics(x, x.size(1));
  const Array pixels = as_pixels(x);
  const Array slopes = as_pixels(dy);
  Array unadded = addend;
  write_in_order(dx, channels_last(x.dim()), [&](const Gradient& out) {
    const Array result = as_pixels(out.array);
    const bool takes_addend =
        out && !out.add && addend && addend.layout().has_order(channels_last(x.dim()));
    const Array added = out.add ? result : as_pixels(takes_addend ? addend : Array());
    if (slots::fused_group_norm_backward.try_tuned(pixels, norm, slopes, added, result, affine)) {
      if (takes_addend) unadded = {};
      return;
    }
    slots::group_normalize_backward(shifted_pixels(pixels, norm), norm, slopes, {result, out.add},
                                    affine);
    if (affine.shift) sum_to(result, affine.shift.unsqueeze(2));
  });
  if (unadded) assign(unadded, {dx.array, true});
  return affine;
}

NormResult group_norm(const Array& x, const Array& weight, const Array& bias,
                      const GroupNormOptions& options) {
  check_arguments(Check("group_norm"), x, weight, bias, options);
  const Normalization norm{empty_moments(x, options.groups), for_each_sample(weight, x),
                           for_each_sample(bias, x), options.silu};
  return {.y = measure_and_normalize(to_channels_last(x), options.eps, norm),
          .moments = norm.moments};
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
