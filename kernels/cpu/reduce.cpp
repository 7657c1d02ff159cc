#include "kernels/slots/reduce.h"

#include "kernels/dims.h"
#include "kernels/loop.h"

// Maxima and softmax, where what is taken together lies side by side.

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/cpu/reduce.cpp"
#include "kernels/cpu/tuned.h"

HWY_BEFORE_NAMESPACE();
namespace tapegrad::kernels::HWY_NAMESPACE {

#include "kernels/cpu/gemm/pack.inc"

#include "kernels/cpu/math.inc"

namespace {

/// Longer rows are left to the plain kernel, which sums in double.
constexpr int64_t longest_softmax = 16384;

/// It may lose a NaN.
float largest_of(const float* x, int64_t length) {
  auto largest = Pack(-infinity).raw;
  for_packs(length, [&](int64_t i, auto count) TAPEGRAD_INLINED {
    largest = hn::Max(only_first(count, load(x + i, count), -infinity).raw, largest);
  });
  return hn::GetLane(hn::MaxOfLanes(Tag(), largest));
}

/// Of the first NaN, or else of the first maximum.
int64_t position_of_largest(const float* x, int64_t length) {
  const auto first_where = [&](const auto& test) TAPEGRAD_INLINED {
    for (int64_t i = 0; i < length; i += lanes) {
      const Pack values = i + lanes <= length ? load(x + i) : load(x + i, length - i);
      if (const intptr_t lane = hn::FindFirstTrue(Tag(), test(values)); lane >= 0) return i + lane;
    }
    return length;
  };
  const int64_t nan = first_where([](Pack v) TAPEGRAD_INLINED { return hn::IsNaN(v.raw); });
  if (nan < length) return nan;
  const Pack largest(largest_of(x, length));
  return first_where([&](Pack v) TAPEGRAD_INLINED { return v == largest; });
}

bool find_max(const Array& x, const Array& values, const Array& positions) {
  const Reduction walk(x, values);
  if (x.numel() == 0 || walk.reduced.rank > 1 || walk.reduced.strides[0][0] != 1) return false;
  parallel_for(walk.kept.count, walk.reduced.count, [&](int64_t begin, int64_t end) {
    for (int64_t row = begin; row < end; ++row) {
      const float* own = x.data<float>() + walk.kept[row][1];
      const int64_t position = position_of_largest(own, walk.reduced.count);
      values.data<float>()[row] = own[position];
      positions.data<int64_t>()[row] = position;
    }
  });
  return true;
}

/// Calls visit(offsets, length) for each row along `dim`, if those are contiguous in all arrays.
template <class Visit, class... Arrays>
bool for_rows(int dim, const Visit& visit, const Array& first, const Arrays&... others) {
  const int64_t length = first.size(dim);
  if (first.numel() == 0 || length > longest_softmax || first.stride(dim) != 1 ||
      ((others.stride(dim) != 1) || ...)) {
    return false;
  }
  const Loop starts(first.select(dim, 0), others.select(dim, 0)...);
  parallel_for(starts.count, 4 * length, [&](int64_t begin, int64_t end) {
    for (int64_t row = begin; row < end; ++row) visit(starts[row], length);
  });
  return true;
}

void softmax_row(const float* x, float* y, int64_t length, bool logarithm) {
  const Pack top(largest_of(x, length));
  Pack sum(0);
  for_packs(length, [&](int64_t i, auto count) TAPEGRAD_INLINED {
    const Pack shifted = load(x + i, count) - top;
    const Pack power = decay(shifted);
    store(logarithm ? shifted : power, y + i, count);
    sum += only_first(count, power, 0);
  });
  const Pack all(total(sum));
  const Pack scale = logarithm ? Pack(1) : Pack(1) / all;
  const Pack offset = logarithm ? -log(all) : Pack(0);
  for_packs(length, [&](int64_t i, auto count) TAPEGRAD_INLINED {
    store(fma(load(y + i, count), scale, offset), y + i, count);
  });
}

bool softmax(const Array& x, int dim, bool logarithm, const Array& y) {
  const auto row = [&](const Offsets& at, int64_t length) {
    softmax_row(x.data<float>() + at[0], y.data<float>() + at[1], length, logarithm);
  };
  return for_rows(dim, row, x, y);
}

void softmax_row_backward(const float* y, const float* dy, float* dx, int64_t length,
                          bool logarithm, bool add) {
  Pack sum(0);
  for_packs(length, [&](int64_t i, auto count) TAPEGRAD_INLINED {
    sum = fma(load(dy + i, count), logarithm ? Pack(1) : load(y + i, count), sum);
  });
  const Pack all(total(sum));
  for_packs(length, [&](int64_t i, auto count) TAPEGRAD_INLINED {
    const Pack value = load(y + i, count);
    const Pack slope = load(dy + i, count);
    put(logarithm ? slope - (exp(value) * all) : value * (slope - all), dx + i, count, add);
  });
}

bool softmax_backward(const Array& y, const Array& dy, int dim, bool logarithm,
                      const Gradient& dx) {
  const auto row = [&](const Offsets& at, int64_t length) {
    softmax_row_backward(y.data<float>() + at[0], dy.data<float>() + at[1],
                         dx.array.data<float>() + at[2], length, logarithm, dx.add);
  };
  return for_rows(dim, row, y, dy, dx.array);
}

}  // namespace
}  // namespace tapegrad::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace tapegrad::kernels {
TAPEGRAD_TUNED(find_max);
TAPEGRAD_TUNED(softmax);
TAPEGRAD_TUNED(softmax_backward);
}  // namespace tapegrad::kernels
#endif
