#include "kernels/slots/index.h"

#include "kernels/dims.h"
#include "kernels/loop.h"
#include "kernels/slots/copy.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/cpu/index.cpp"
#include "kernels/cpu/tuned.h"

// These loops are plain enough for the compiler to take whole vectors.

HWY_BEFORE_NAMESPACE();
namespace tapegrad::kernels::HWY_NAMESPACE {
namespace {

template <int StepOfA, int StepOfB>
void choose(const uint8_t* condition, const float* a, const float* b, float* __restrict y,
            int64_t length) {
  for (int64_t i = 0; i < length; ++i) {
    const float yes = a[i * StepOfA];
    const float no = b[i * StepOfB];
    y[i] = condition[i] != 0 ? yes : no;
  }
}

bool where(const Array& y, const Array& condition, const Array& a, const Array& b) {
  const Loop loop(y, condition, a, b);
  const Offsets step = loop.strides[0];
  const auto row = step == Offsets{1, 1, 1, 1}   ? choose<1, 1>
                   : step == Offsets{1, 1, 1, 0} ? choose<1, 0>
                   : step == Offsets{1, 1, 0, 1} ? choose<0, 1>
                                                 : nullptr;
  if (row == nullptr) return false;
  parallel_for(loop.count, 1, [&](int64_t begin, int64_t end) {
    loop.rows(begin, end, [&](const Offsets& at, int64_t length) {
      row(condition.data<uint8_t>() + at[1], a.data<float>() + at[2], b.data<float>() + at[3],
          y.data<float>() + at[0], length);
    });
  });
  return true;
}

/// Whether each index names a whole row of the table, as an embedding's does.
bool takes_rows(const Array& table, const Array& index, int dim, const Array& rows) {
  return dim == 0 && table.dim() == 2 && index.stride(1) == 0 && table.stride(1) == 1 &&
         rows.stride(1) == 1;
}

float* named_row(const Array& table, const Array& index, int64_t i) {
  return table.data<float>() + (index.data<int64_t>()[i * index.stride(0)] * table.stride(0));
}

bool gather(const Array& x, const Array& index, int dim, const Array& y) {
  if (!takes_rows(x, index, dim, y)) return false;
  parallel_for(y.size(0), y.size(1), [&](int64_t begin, int64_t end) {
    for (int64_t i = begin; i < end; ++i) {
      std::copy_n(named_row(x, index, i), y.size(1), y.data<float>() + (i * y.stride(0)));
    }
  });
  return true;
}

/// A task owns some columns, so each sum keeps its order.
bool gather_backward(const Array& dy, const Array& index, int dim, const Array& sums) {
  if (!takes_rows(sums, index, dim, dy)) return false;
  constexpr int64_t width = 64;
  const int64_t columns = dy.size(1);
  parallel_for(ceil_div(columns, width), dy.size(0) * width, [&](int64_t begin, int64_t end) {
    for (int64_t i = 0; i < dy.size(0); ++i) {
      const float* from = dy.data<float>() + (i * dy.stride(0));
      float* to = named_row(sums, index, i);
      for (int64_t j = begin * width; j < std::min(end * width, columns); ++j) to[j] += from[j];
    }
  });
  return true;
}

bool flip(const Array& x, const Shape& dims, const Array& y) {
  Array backwards = x;
  for (const int64_t dim : dims) backwards = reversed(backwards, static_cast<int>(dim));
  return slots::copy.try_tuned(y, backwards);
}

}  // namespace
}  // namespace tapegrad::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace tapegrad::kernels {
TAPEGRAD_TUNED(where);
TAPEGRAD_TUNED(gather);
TAPEGRAD_TUNED(gather_backward);
TAPEGRAD_TUNED(flip);
}  // namespace tapegrad::kernels
#endif
