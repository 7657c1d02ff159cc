#include "kernels/dims.h"

#include <algorithm>
#include <utility>

namespace tapegrad::kernels {

Array empty_as(const Array& x, const Shape& shape) {
  // A dimension of size 1 has no place in x's order, and needs one if it grows.
  const Shape last = channels_last(x.dim());
  const bool is_last = !x.is_contiguous() && x.layout().has_order(last);
  return Array::empty(shape, is_last ? last : x.layout().order(), x.dtype(), x.device());
}

Shape with_size(Shape shape, int dim, int64_t size) {
  shape[dim] = size;
  return shape;
}

Shape inferred_shape(const Check& check, const Shape& shape, int64_t count) {
  Shape result = shape;
  int64_t* open = std::ranges::find(result, -1);
  if (open != result.end()) *open = 1;
  check.that(std::ranges::all_of(result, [](int64_t size) { return size >= 0; }),
             "one size may be -1 and no other negative, but the shape is {}", shape);
  if (open != result.end()) {
    check.that(result.numel() > 0, "the -1 in {} could be any size", shape);
    *open = count / result.numel();
  }
  check.that(result.numel() == count, "the shape {} cannot hold {} elements", shape, count);
  return result;
}

std::array<bool, max_rank> listed_dims(const Check& check, const Array& x, const Shape& dims) {
  check.present("x", x);
  std::array<bool, max_rank> listed{};
  for (const int64_t dim : dims.empty() ? row_major(x.dim()) : dims) {
    check.that(!std::exchange(listed[check.dim(dim, x)], true), "{} lists dimension {} twice", dims,
               dim);
  }
  return listed;
}

Shape reduced_shape(const Check& check, const Array& x, const Shape& dims) {
  const auto listed = listed_dims(check, x, dims);
  Shape shape = x.shape();
  for (int dim = 0; dim < x.dim(); ++dim) {
    if (listed[dim]) shape[dim] = 1;
  }
  return shape;
}

Array per_channel(const Array& values, const Array& x) {
  return values ? values.view(with_size(Shape::filled(x.dim(), 1), 1, values.numel())) : values;
}

}  // namespace tapegrad::kernels
