#include "kernels/slots/resample.h"

#include "kernels/portable/portable.h"

namespace tapegrad::kernels {
namespace {

/// A walk over `out` whose other offsets are the start of the same plane of `in`, the row and the
/// column.
Loop pixels(const Array& out, const Array& in) {
  return Loop(out, in.as_strided(out.shape(), {in.stride(0), in.stride(1), 0, 0}),
              out.as_strided(out.shape(), {0, 0, 1, 0}), out.as_strided(out.shape(), {0, 0, 0, 1}));
}

/// The top left element of each 2x2 block.
Array corners(const Array& x) {
  return x.narrow(2, 0, x.size(2) / 2, 2).narrow(3, 0, x.size(3) / 2, 2);
}

template <class T>
void resample(const Array& x, const Axis& rows, const Axis& columns, const Array& y) {
  using R = Real<T>;
  const T* in = x.data<const T>();
  T* out = y.data<T>();
  const int64_t down = x.stride(2);
  const int64_t right = x.stride(3);
  for_each(pixels(y, x), [=] TAPEGRAD_HD(const Offsets& at) {
    const Taps<R> high = rows.taps<R>(at[2]);
    const Taps<R> wide = columns.taps<R>(at[3]);
    Sum<T> sum = 0;
    for (int64_t i = 0; i < high.count; ++i) {
      const T* line = in + at[1] + (rows.clamped(high.first + i) * down);
      for (int64_t j = 0; j < wide.count; ++j) {
        sum += high.weight(i) * wide.weight(j) * line[columns.clamped(wide.first + j) * right];
      }
    }
    put(out[at[0]], sum, false);
  });
}

template <class T>
void resample_backward(const Array& dy, const Axis& rows, const Axis& columns, const Gradient& dx) {
  using R = Real<T>;
  const T* in = dy.data<const T>();
  T* out = dx.array.data<T>();
  const int64_t down = dy.stride(2);
  const int64_t right = dy.stride(3);
  const bool add = dx.add;
  for_each(pixels(dx.array, dy), [=] TAPEGRAD_HD(const Offsets& at) {
    const Stretch high = rows.readers(at[2]);
    const Stretch wide = columns.readers(at[3]);
    Sum<T> sum = 0;
    for (int64_t i = high.first; i <= high.last; ++i) {
      const R row_weight = rows.weight<R>(i, at[2]);
      for (int64_t j = wide.first; j <= wide.last && row_weight != 0; ++j) {
        const R weight = row_weight * columns.weight<R>(j, at[3]);
        if (weight != 0) sum += weight * in[at[1] + (i * down) + (j * right)];
      }
    }
    put(out[at[0]], sum, add);
  });
}

template <class T>
void repeat_2x(const Array& x, double scale, const Gradient& result) {
  const T* in = x.data<const T>();
  T* out = result.array.data<T>();
  const int64_t down = result.array.stride(2);
  const int64_t right = result.array.stride(3);
  const auto gain = static_cast<Real<T>>(scale);
  const bool add = result.add;
  for_each(Loop(corners(result.array), x), [=] TAPEGRAD_HD(const Offsets& at) {
    const Real<T> value = gain * in[at[1]];
    put(out[at[0]], value, add);
    put(out[at[0] + right], value, add);
    put(out[at[0] + down], value, add);
    put(out[at[0] + down + right], value, add);
  });
}

template <class T>
void sum_2x(const Array& x, double scale, const Gradient& result) {
  const T* in = x.data<const T>();
  T* out = result.array.data<T>();
  const int64_t down = x.stride(2);
  const int64_t right = x.stride(3);
  const auto gain = static_cast<Real<T>>(scale);
  const bool add = result.add;
  for_each(Loop(result.array, corners(x)), [=] TAPEGRAD_HD(const Offsets& at) {
    const T* block = in + at[1];
    put(out[at[0]], gain * ((block[0] + block[right]) + (block[down] + block[down + right])), add);
  });
}

template <class T>
void max_pool(const Array& x, const Axis& rows, const Axis& columns, const Array& values,
              const Array& indices) {
  using R = Real<T>;
  const T* in = x.data<const T>();
  T* largest = values.data<T>();
  auto* found = indices.data<int64_t>();
  const int64_t down = x.stride(2);
  const int64_t right = x.stride(3);
  for_each(pixels(values, x), [=] TAPEGRAD_HD(const Offsets& at) {
    const Stretch high = rows.window(at[2]);
    const Stretch wide = columns.window(at[3]);
    R best = in[at[1] + (high.first * down) + (wide.first * right)];
    int64_t position = (high.first * columns.in) + wide.first;
    for (int64_t i = high.first; i <= high.last; ++i) {
      for (int64_t j = wide.first; j <= wide.last; ++j) {
        const R value = in[at[1] + (i * down) + (j * right)];
        const bool wins = value > best || std::isnan(value);
        best = wins ? value : best;
        position = wins ? (i * columns.in) + j : position;
      }
    }
    largest[at[0]] = best;
    found[at[0]] = position;
  });
}

TAPEGRAD_PORTABLE(resample);
TAPEGRAD_PORTABLE(resample_backward);
TAPEGRAD_PORTABLE(repeat_2x);
TAPEGRAD_PORTABLE(sum_2x);
TAPEGRAD_PORTABLE(max_pool);

}  // namespace
}  // namespace tapegrad::kernels
