#include "kernels/slots/resample.h"

#include "kernels/dims.h"
#include "kernels/separable.h"
#include "tapegrad/kernels/copy.h"
#include "tapegrad/kernels/resample.h"

namespace tapegrad::kernels {

TAPEGRAD_SLOT(resample);
TAPEGRAD_SLOT(resample_backward);
TAPEGRAD_SLOT(repeat_2x);
TAPEGRAD_SLOT(sum_2x);

namespace {

Array as_planes(const Array& x) { return x.dim() == 3 ? x.unsqueeze(2) : x; }

void check_sizes(const Check& check, const Separable& map, const Array& x) {
  for (const Axis& axis : {map.rows, map.columns}) {
    check.that(axis.in > 0 || axis.out == 0, "cannot make {} samples from the empty x {}", axis.out,
               x);
    check.that((static_cast<double>(axis.in) + 4) * (static_cast<double>(axis.out) + 1) < 0x1.8p61,
               "{} samples from {} are too many to place exactly", axis.out, axis.in);
  }
}

Filter filter_of(Interpolation mode) {
  if (mode == Interpolation::nearest) return Filter::nearest;
  return mode == Interpolation::linear ? Filter::linear : Filter::cubic;
}

Separable line_map(const Check& check, const Array& x, int64_t size, Interpolation mode) {
  check.floats("x", x, 3);
  check.that(size >= 0, "the size must not be negative, but is {}", size);
  check.that(mode != Interpolation::bicubic, "the mode must be nearest or linear, but is bicubic");
  return {.columns = {.filter = filter_of(mode), .in = x.size(2), .out = size}};
}

Separable plane_map(const Check& check, const Array& x, const Shape& size, Interpolation mode) {
  check.floats("x", x, 4);
  const Shape sizes = check.per_axis("the size", size, 2, 0);
  return {.rows = {.filter = filter_of(mode), .in = x.size(2), .out = sizes[0]},
          .columns = {.filter = filter_of(mode), .in = x.size(3), .out = sizes[1]}};
}

Shape doubled(const Check& check, const Array& x) {
  check.floats("x", x, 4);
  return {x.size(0), x.size(1), 2 * x.size(2), 2 * x.size(3)};
}

Shape halved(const Check& check, const Array& x) {
  check.floats("x", x, 4);
  check.that(x.size(2) % 2 == 0 && x.size(3) % 2 == 0,
             "the height and width must be even, but x is {}", x);
  return {x.size(0), x.size(1), x.size(2) / 2, x.size(3) / 2};
}

Separable bilinear_2x(const Check& check, const Array& x) {
  return plane_map(check, x, doubled(check, x).slice(2, 4), Interpolation::bilinear);
}

}  // namespace

Shape Separable::result_shape(const Array& x) const {
  const Shape shape = with_size(x.shape(), x.dim() - 1, columns.out);
  return x.dim() == 3 ? shape : with_size(shape, 2, rows.out);
}

Array Separable::forward(const Check& check, const Array& x) const {
  check_sizes(check, *this, x);
  Array y = empty_as(x, result_shape(x));
  if (y.numel() > 0) slots::resample(as_planes(x), rows, columns, as_planes(y));
  return y;
}

void Separable::backward(const Check& check, const Array& dy, const Gradient& dx) const {
  check_sizes(check, *this, dx.array);
  check.incoming(dy, result_shape(dx.array), dx.array);
  if (dy.numel() > 0) {
    slots::resample_backward(as_planes(dy), rows, columns, {as_planes(dx.array), dx.add});
  } else if (!dx.add) {
    fill(dx.array, 0);
  }
}

Array resample1d(const Array& x, int64_t size, Interpolation mode) {
  const Check check("resample1d");
  return line_map(check, x, size, mode).forward(check, x);
}

void resample1d_backward(const Array& dy, Interpolation mode, const Gradient& dx) {
  const Check check("resample1d");
  check.floats("dy", dy, 3);
  if (dx) line_map(check, dx.array, dy.size(2), mode).backward(check, dy, dx);
}

Array interp2d(const Array& x, const Dims& size, Interpolation mode) {
  const Check check("interp2d");
  return plane_map(check, x, size, mode).forward(check, x);
}

void interp2d_backward(const Array& dy, Interpolation mode, const Gradient& dx) {
  const Check check("interp2d");
  check.floats("dy", dy, 4);
  if (dx) plane_map(check, dx.array, dy.shape().slice(2, 4), mode).backward(check, dy, dx);
}

Array upsample_bilinear_2x(const Array& x) {
  const Check check("upsample_bilinear_2x");
  return bilinear_2x(check, x).forward(check, x);
}

void upsample_bilinear_2x_backward(const Array& dy, const Gradient& dx) {
  const Check check("upsample_bilinear_2x");
  if (dx) bilinear_2x(check, dx.array).backward(check, dy, dx);
}

Array upsample_nearest_2x(const Array& x) {
  Array y = empty_as(x, doubled(Check("upsample_nearest_2x"), x));
  if (y.numel() > 0) slots::repeat_2x(x, 1, y);
  return y;
}

void upsample_nearest_2x_backward(const Array& dy, const Gradient& dx) {
  if (!dx) return;
  const Check check("upsample_nearest_2x");
  check.incoming(dy, doubled(check, dx.array), dx.array);
  if (dy.numel() > 0) slots::sum_2x(dy, 1, dx);
}

Array downsample_avg_2x(const Array& x) {
  Array y = empty_as(x, halved(Check("downsample_avg_2x"), x));
  if (y.numel() > 0) slots::sum_2x(x, 0.25, y);
  return y;
}

void downsample_avg_2x_backward(const Array& dy, const Gradient& dx) {
  if (!dx) return;
  const Check check("downsample_avg_2x");
  check.incoming(dy, halved(check, dx.array), dx.array);
  if (dy.numel() > 0) slots::repeat_2x(dy, 0.25, dx);
}

}  // namespace tapegrad::kernels
