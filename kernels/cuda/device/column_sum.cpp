// The sums that give the gradient of a bias, or of anything else that is shared between rows.

#include <numeric>

#include "kernels/cuda/device/columns.h"
#include "kernels/slots/sum.h"

namespace tapegrad::kernels::gpu {
namespace {

struct Elements {
  TAPEGRAD_DEVICE std::array<Run, 1> operator()(const Place& place) const {
    return {x.load(place)};
  }

  Operand x;
};

bool column_sum(const Array& x, const Gradient& out, const double& scale) {
  if (!Operand::take(x, out.array)) return false;
  const auto [kept, reduced] = Reduction(x, out.array);
  if (kept.rank > 2 || reduced.rank > 1) return false;
  if (kept.count == 1 && reduced.count > 1024) {
    // A long vector is folded into columns, whose sums are one short column.
    const int64_t width = std::gcd(reduced.count, int64_t{warp_size});
    if (width < run_length || reduced.strides[0][0] != 1) return false;
    const Array sums = Array::empty({1, width}, float32, cuda);
    kernels::sum_to(x.as_strided({reduced.count / width, width}, {width, 1}), sums);
    kernels::sum_to(sums, {out.array.view({1, 1}), out.add}, scale);
    return true;
  }
  if (kept.count > 1 && kept.strides[0] != Offsets{1, 1}) return false;
  const Shape shape = {kept.count / kept.sizes[0], reduced.count, kept.sizes[0]};
  const Array matrices = x.as_strided(shape, {kept.strides[1][1], reduced.strides[0][0], 1});
  const Array sums = out.array.as_strided({shape[0], 1, shape[2]}, {kept.strides[1][0], 0, 1});
  sum_columns<1>(shape, Elements{Operand(matrices)}, {sums}, {.scale = scale, .add = out.add});
  return true;
}

const bool column_sum_filled = slots::sum_to.set_tuned(cuda, column_sum);

}  // namespace
}  // namespace tapegrad::kernels::gpu
