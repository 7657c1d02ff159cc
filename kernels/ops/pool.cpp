#include "tapegrad/kernels/pool.h"

#include "kernels/dims.h"
#include "kernels/separable.h"
#include "kernels/slots/resample.h"
#include "tapegrad/kernels/copy.h"
#include "tapegrad/kernels/index.h"

namespace tapegrad::kernels {

TAPEGRAD_SLOT(max_pool);

namespace {

Separable windows(const Check& check, const Array& x, int rank, const Dims& kernel,
                  const AvgPoolOptions& options) {
  check.floats("x", x, rank + 2);
  const Shape sizes = check.per_axis("the kernel", kernel, rank, 1);
  const Shape strides =
      check.per_axis("the stride", options.stride.empty() ? kernel : options.stride, rank, 1);
  const Shape padding = check.per_axis("the padding", options.padding, rank, 0);
  const auto axis = [&](int i) {
    const int64_t in = x.size(i + 2);
    check.that(padding[i] <= sizes[i] / 2, "the padding {} must be at most half the kernel {}",
               padding, sizes);
    check.that(in > 0 && in + (2 * padding[i]) >= sizes[i],
               "the kernel {} does not fit x {} with the padding {}", sizes, x, padding);
    return Axis{.filter = Filter::window,
                .in = in,
                .out = ((in + (2 * padding[i]) - sizes[i]) / strides[i]) + 1,
                .kernel = sizes[i],
                .stride = strides[i],
                .padding = padding[i],
                .counts_padding = options.count_include_pad};
  };
  return {.rows = rank == 2 ? axis(0) : Axis(), .columns = axis(rank - 1)};
}

Separable windows(const Check& check, const Array& x, const Dims& kernel,
                  const MaxPoolOptions& options) {
  return windows(check, x, 2, kernel, {.stride = options.stride, .padding = options.padding});
}

Separable adaptive_windows(const Check& check, const Array& x, const Shape& size) {
  check.floats("x", x, 4);
  const Shape sizes = check.per_axis("the size", size, 2, 1);
  return {.rows = {.filter = Filter::adaptive, .in = x.size(2), .out = sizes[0]},
          .columns = {.filter = Filter::adaptive, .in = x.size(3), .out = sizes[1]}};
}

Shape flat_planes(const Array& x) { return {x.size(0), x.size(1), x.size(2) * x.size(3)}; }

}  // namespace

Array avg_pool1d(const Array& x, const Dims& kernel, const AvgPoolOptions& options) {
  const Check check("avg_pool1d");
  return windows(check, x, 1, kernel, options).forward(check, x);
}

void avg_pool1d_backward(const Array& dy, const Dims& kernel, const AvgPoolOptions& options,
                         const Gradient& dx) {
  const Check check("avg_pool1d");
  if (dx) windows(check, dx.array, 1, kernel, options).backward(check, dy, dx);
}

Array avg_pool2d(const Array& x, const Dims& kernel, const AvgPoolOptions& options) {
  const Check check("avg_pool2d");
  return windows(check, x, 2, kernel, options).forward(check, x);
}

void avg_pool2d_backward(const Array& dy, const Dims& kernel, const AvgPoolOptions& options,
                         const Gradient& dx) {
  const Check check("avg_pool2d");
  if (dx) windows(check, dx.array, 2, kernel, options).backward(check, dy, dx);
}

Array adaptive_avg_pool2d(const Array& x, const Dims& size) {
  const Check check("adaptive_avg_pool2d");
  return adaptive_windows(check, x, size).forward(check, x);
}

void adaptive_avg_pool2d_backward(const Array& dy, const Gradient& dx) {
  const Check check("adaptive_avg_pool2d");
  check.floats("dy", dy, 4);
  if (dx) adaptive_windows(check, dx.array, dy.shape().slice(2, 4)).backward(check, dy, dx);
}

MaxPoolResult<Array> max_pool2d(const Array& x, const Dims& kernel, const MaxPoolOptions& options) {
  const Separable map = windows(Check("max_pool2d"), x, kernel, options);
  const Array values = empty_as(x, map.result_shape(x));
  const Array indices = Array::empty(values.shape(), values.layout().order(), int64, x.device());
  if (values.numel() > 0) slots::max_pool(x, map.rows, map.columns, values, indices);
  return {.values = values, .indices = indices};
}

void max_pool2d_backward(const Array& dy, const Array& indices, const Dims& kernel,
                         const MaxPoolOptions& options, const Gradient& dx) {
  if (!dx) return;
  const Check check("max_pool2d");
  check.incoming(dy, windows(check, dx.array, kernel, options).result_shape(dx.array), dx.array);
  check.that(indices.shape() == dy.shape(), "the indices must be {} like dy, but are {}", dy,
             indices);
  check_indices("max_pool2d", indices, flat_planes(dx.array)[2]);

  // The forward picked one element of each plane for each result, as a gather does.
  const std::optional<Array> view = dx.array.try_view(flat_planes(dx.array));
  const Array flat = view ? *view : Array::empty(flat_planes(dx.array), dy.dtype(), dy.device());
  gather_backward(reshape(dy, flat_planes(dy)), reshape(indices, flat_planes(dy)), 2,
                  {flat, view && dx.add});
  if (!view) assign(flat.view(dx.array.shape()), dx);
}

}  // namespace tapegrad::kernels
