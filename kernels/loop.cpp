#include "kernels/loop.h"

namespace tapegrad::kernels {
namespace {

int64_t broadcast_stride(const Array& x, int64_t dim, int rank) {
  const int64_t own = dim - (rank - x.dim());
  return own < 0 || x.shape()[own] == 1 ? 0 : x.strides()[own];
}

Array reduced_part(const Array& x, const Array& out) {
  Shape shape = x.shape();
  for (int dim = 0; dim < x.dim(); ++dim) {
    if (out.shape()[dim] != 1) shape[dim] = 1;
  }
  return x.as_strided(shape, x.strides());
}

}  // namespace

void Loop::plan(std::initializer_list<const Array*> arrays) {
  const Array& first = **arrays.begin();
  const Shape order = first.layout().order();
  sizes[0] = 1;
  for (int position = order.size() - 1; position >= 0; --position) {
    const int64_t dim = order[position];
    const int64_t size = first.shape()[dim];
    if (size == 1) continue;
    count *= size;
    Offsets step{};
    bool merges = rank > 0;
    for (int i = 0; const Array* array : arrays) {
      step[i] = broadcast_stride(*array, dim, first.dim());
      merges = merges && step[i] == strides[rank - 1][i] * sizes[rank - 1];
      ++i;
    }
    if (merges) {
      sizes[rank - 1] *= size;
    } else {
      sizes[rank] = size;
      strides[rank++] = step;
    }
  }
  rank = std::max(rank, 1);
}

Reduction::Reduction(const Array& x, const Array& out)
    : kept(out, x), reduced(reduced_part(x, out)) {}

}  // namespace tapegrad::kernels
