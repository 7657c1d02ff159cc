#include "kernels/slots/index.h"

#include "kernels/portable/rows.h"

namespace tapegrad::kernels {
namespace {

/// For each index, the place in x that an index of 0 would name.
Array origins(const Array& x, const Array& index, int dim) {
  return x.as_strided(index.shape(), with_size(x.strides(), dim, 0));
}

TAPEGRAD_HD int64_t clamped(int64_t index, int64_t last) {
  return std::min(std::max(index, int64_t{0}), last);
}

template <class T>
void gather(const Array& x, const Array& index, int dim, const Array& y) {
  const T* in = x.data<const T>();
  const auto* positions = index.data<const int64_t>();
  T* out = y.data<T>();
  const int64_t last = x.size(dim) - 1;
  const int64_t stride = x.stride(dim);
  for_each(Loop(y, index, origins(x, index, dim)), [=] TAPEGRAD_HD(const Offsets& at) {
    out[at[0]] = in[at[2] + (clamped(positions[at[1]], last) * stride)];
  });
}

/// One call owns a whole line of the sums, so no two write the same element.
template <class T>
void gather_backward(const Array& dy, const Array& index, int dim, const Array& sums) {
  const Rows rows(first_entry(dy, dim), dy, index, origins(sums, index, dim));
  const T* in = dy.data<const T>();
  const auto* positions = index.data<const int64_t>();
  auto* out = sums.data<Real<T>>();
  const int64_t last = sums.size(dim) - 1;
  const int64_t stride = sums.stride(dim);
  for_each(rows.count(), 4 * rows.length(), [=] TAPEGRAD_HD(int64_t row) {
    const Offsets start = rows[row];
    for (int64_t j = 0; j < rows.length(); ++j) {
      const Offsets at = rows.from(start, j);
      out[at[3] + (clamped(positions[at[2]], last) * stride)] += in[at[1]];
    }
  });
}

/// One call owns a whole line, so the last index that names a place is the one that stays.
void scatter_origins(const Array& places, const Array& index, const int& dim) {
  auto* out = places.data<int64_t>();
  const Shape along = with_size(Shape::filled(places.dim(), 0), dim, 1);
  for_each(Loop(places, places.as_strided(places.shape(), along)),
           [=] TAPEGRAD_HD(const Offsets& at) { out[at[0]] = at[1]; });

  const Rows rows(first_entry(index, dim), index, origins(places, index, dim));
  const auto* positions = index.data<const int64_t>();
  const int64_t size = places.size(dim);
  const int64_t stride = places.stride(dim);
  for_each(rows.count(), 4 * rows.length(), [=] TAPEGRAD_HD(int64_t row) {
    const Offsets start = rows[row];
    for (int64_t j = 0; j < rows.length(); ++j) {
      const Offsets at = rows.from(start, j);
      out[at[2] + (clamped(positions[at[1]], size - 1) * stride)] = size + j;
    }
  });
}

template <class T>
void where(const Array& y, const Array& condition, const Array& a, const Array& b) {
  T* out = y.data<T>();
  const auto* chosen = condition.data<const uint8_t>();
  const T* yes = a.data<const T>();
  const T* no = b.data<const T>();
  for_each<true>(Loop(y, condition, a, b), [=] TAPEGRAD_HD(const Offsets& at) {
    out[at[0]] = chosen[at[1]] != 0 ? yes[at[2]] : no[at[3]];
  });
}

template <class T>
void flip(const Array& x, const Shape& dims, const Array& y) {
  const T* in = x.data<const T>();
  Shape backwards = x.strides();
  for (const int64_t dim : dims) {
    in += (x.shape()[dim] - 1) * backwards[dim];
    backwards[dim] = -backwards[dim];
  }
  T* out = y.data<T>();
  for_each(Loop(y, x.as_strided(x.shape(), backwards)),
           [=] TAPEGRAD_HD(const Offsets& at) { out[at[0]] = in[at[1]]; });
}

TAPEGRAD_PORTABLE_ANY_TYPE(gather);
TAPEGRAD_PORTABLE(gather_backward);
const bool scatter_origins_filled = slots::scatter_origins.set_plain(this_device, scatter_origins);
TAPEGRAD_PORTABLE_ANY_TYPE(where);
TAPEGRAD_PORTABLE_ANY_TYPE(flip);

}  // namespace
}  // namespace tapegrad::kernels
