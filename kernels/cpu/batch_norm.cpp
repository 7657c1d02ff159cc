#include <cmath>

#include "kernels/order.h"
#include "kernels/slots/group_norm.h"
#include "kernels/slots/norm.h"

// A batch norm is a group norm of one long sample, with a group for each channel.

namespace tapegrad::kernels {
namespace {

Array as_one_sample(const Array& x) {
  if (!x) return x;
  const int64_t channels = x.size(1);
  return to_channels_last(x).as_strided({1, channels, x.numel() / channels}, {0, 1, channels});
}

Array as_row(const Array& values) { return values ? values.view({1, values.numel()}) : values; }

Normalization as_group_norm(const Norm& norm) {
  return {.moments = {as_row(norm.moments.mean), as_row(norm.moments.rstd)},
          .weight = as_row(norm.weight),
          .bias = as_row(norm.bias)};
}

bool batch_norm(const Array& input, const Norm& norm, const Array& y, const Array& variance) {
  if (input.dtype() != float32 || input.numel() == 0) return false;
  const Array x = as_one_sample(input);
  const Normalization grouped = as_group_norm(norm);
  if (norm.divisor != Divisor::given) {
    // Without eps, the reciprocal deviation tells the variance.
    slots::group_moments(x, 0, grouped.moments);
    auto* rstd = grouped.moments.rstd.data<float>();
    for (int64_t c = 0; c < x.size(1); ++c) {
      const double exact = 1.0 / rstd[c] / rstd[c];
      variance.data<float>()[c] = static_cast<float>(exact);
      rstd[c] = static_cast<float>(1 / std::sqrt(exact + norm.eps));
    }
  }
  write_in_order(y, channels_last(y.dim()), [&](const Gradient& out) {
    slots::group_normalize(x, grouped, as_one_sample(out.array));
  });
  return true;
}

bool batch_norm_backward(const Array& x, const Norm& norm, const Array& dy, const Gradient& dx,
                         const NormSums& sums) {
  if (x.dtype() != float32 || x.numel() == 0 || norm.divisor == Divisor::given) return false;
  const auto wanted = [&](const Array& sum) {
    return sum ? as_row(sum) : Array::empty({1, x.size(1)});
  };
  write_in_order(dx, channels_last(x.dim()), [&](const Gradient& out) {
    slots::group_normalize_backward(as_one_sample(x), as_group_norm(norm), as_one_sample(dy),
                                    {as_one_sample(out.array), out.add},
                                    {wanted(sums.dweight), wanted(sums.dbias)});
  });
  return true;
}

const bool filled = slots::batch_norm.set_tuned(cpu, batch_norm) &&
                    slots::batch_norm_backward.set_tuned(cpu, batch_norm_backward);

}  // namespace
}  // namespace tapegrad::kernels
