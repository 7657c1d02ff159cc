#include "tapegrad/kernels/shape.h"

#include <algorithm>

#include "kernels/dims.h"
#include "kernels/slots/index.h"
#include "tapegrad/kernels/copy.h"

namespace tapegrad::kernels {

TAPEGRAD_SLOT(flip);

namespace {

Shape joined_shape(const Check& check, std::span<const Array> parts, int dim) {
  check.that(!parts.empty(), "needs at least one tensor");
  const Array& first = parts.front();
  check.present("each tensor", first);
  dim = check.dim(dim, first);
  Shape shape = with_size(first.shape(), dim, 0);
  int64_t size = 0;
  for (const Array& part : parts) {
    check.present("each tensor", part);
    check.that(part.dim() == first.dim() && with_size(part.shape(), dim, 0) == shape,
               "the shapes may differ only in dimension {}, but got {} and {}", dim, first, part);
    check.typed("each tensor", part, first.dtype(), first);
    size += part.size(dim);
  }
  return with_size(shape, dim, size);
}

}  // namespace

Array slice(const Array& x, const Slice& range) {
  const Check check("slice");
  check.present("x", x);
  check.that(range.step > 0, "the step must be positive, but is {}", range.step);
  const int64_t size = x.size(check.dim(range.dim, x));
  const auto position = [&](int64_t i) {
    return std::clamp<int64_t>(i < 0 ? i + size : i, 0, size);
  };
  const int64_t start = position(range.start);
  const int64_t extent = position(range.stop) - start;
  return x.narrow(range.dim, start, extent > 0 ? 1 + ((extent - 1) / range.step) : 0, range.step);
}

void slice_backward(const Array& dy, const Slice& range, const Gradient& dx) {
  if (!dx) return;
  const Array part = slice(dx.array, range);
  Check("slice").incoming(dy, part.shape(), part);
  if (!dx.add) fill(dx.array, 0);
  assign(dy, {part, dx.add});
}

Array cat(std::span<const Array> parts, int dim) {
  const Shape shape = joined_shape(Check("cat"), parts, dim);
  Array y = empty_as(*std::ranges::max_element(parts, {}, &Array::numel), shape);
  cat_into(parts, dim, y);
  return y;
}

void cat_into(std::span<const Array> parts, int dim, const Gradient& out) {
  if (!out) return;
  const Check check("cat");
  const Shape shape = joined_shape(check, parts, dim);
  check.activation("the result", out.array, shape, parts.front());
  int64_t start = 0;
  for (const Array& part : parts) {
    assign(part, {out.array.narrow(dim, start, part.size(dim)), out.add});
    start += part.size(dim);
  }
}

Array flip(const Array& x, const Dims& dims) {
  const auto listed = listed_dims(Check("flip"), x, dims);
  Shape flipped;
  for (int dim = 0; dim < x.dim(); ++dim) {
    if (listed[dim] && !dims.empty()) flipped.push_back(dim);
  }
  Array y = Array::empty_like(x);
  if (y.numel() > 0) slots::flip(x, flipped, y);
  return y;
}

}  // namespace tapegrad::kernels
