#include "kernels/slots/copy.h"

#include "kernels/loop.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/cpu/copy.cpp"
#include "kernels/cpu/tuned.h"

HWY_BEFORE_NAMESPACE();
namespace tapegrad::kernels::HWY_NAMESPACE {

#include "kernels/cpu/gemm/pack.inc"

namespace {

#include "kernels/cpu/transpose.inc"

/// For a target that is contiguous along the loop's dimension 0, and a source that is along `dim`.
void copy_transposed(float* to, const float* from, Loop loop, int dim) {
  constexpr int64_t side = 128;
  const int64_t height = loop.sizes[0];
  const int64_t width = loop.sizes[dim];
  const int64_t from_stride = loop.strides[0][1];
  const int64_t to_stride = loop.strides[dim][0];
  // The loop now steps by blocks, and its two spare offsets tell where a block lies.
  loop.sizes[0] = ceil_div(height, side);
  loop.sizes[dim] = ceil_div(width, side);
  loop.strides[0] = {side, side * from_stride, side, 0};
  loop.strides[dim] = {side * to_stride, side, 0, side};
  const int64_t blocks = loop.count / height / width * loop.sizes[0] * loop.sizes[dim];
  parallel_for(blocks, loop.count / blocks, [&](int64_t begin, int64_t end) {
    loop.rows(begin, end, [&](Offsets at, int64_t length) {
      for (; length > 0; --length) {
        transpose(from + at[1], from_stride, std::min(side, height - at[2]),
                  std::min(side, width - at[3]), to + at[0], to_stride);
        for (int i = 0; i < 3; ++i) at[i] += loop.strides[0][i];
      }
    });
  });
}

/// It fetches what lies `ahead` of each array, where rows lie too far apart for the processor to.
void copy_row(float* to, const float* from, int64_t length, const Offsets& ahead) {
  for_packs(length, [&](int64_t i, auto count) TAPEGRAD_INLINED {
    prefetch(to + i, ahead[0]);
    prefetch(from + i, ahead[1]);
    store(load(from + i, count), to + i, count);
  });
}

/// With the usual steps spelt out, the compiler takes vectors where it can.
template <class From>
void copy_elements(float* __restrict to, const From* from, int64_t length, int64_t step) {
  const auto run = [&](int64_t count, int64_t each) TAPEGRAD_INLINED {
    for (int64_t i = 0; i < count; ++i) to[i] = from[i * each];
  };
  if (step == 1) return run(length, 1);
  step == 2 ? run(length, 2) : run(length, step);
}

/// For what is not worth a mask, or does not lie in whole vectors.
template <class From>
void copy_by_element(float* to, const From* from, const Loop& loop) {
  parallel_for(loop.count, 1, [&](int64_t begin, int64_t end) {
    loop.rows(begin, end, [&](const Offsets& at, int64_t length) {
      copy_elements(to + at[0], from + at[1], length, loop.strides[0][1]);
    });
  });
}

/// For rows of two floats, as complex numbers are.
void copy_pairs(float* to, const float* from, Loop loop) {
  std::shift_left(loop.sizes.begin(), loop.sizes.end(), 1);
  std::shift_left(loop.strides.begin(), loop.strides.end(), 1);
  --loop.rank;
  parallel_for(loop.count / 2, 2, [&](int64_t begin, int64_t end) {
    loop.rows(begin, end, [&](const Offsets at, int64_t length) {
      const Offsets step = loop.strides[0];
      for (int64_t i = 0; i < length; ++i) {
        std::memcpy(to + at[0] + (i * step[0]), from + at[1] + (i * step[1]), 2 * sizeof(float));
      }
    });
  });
}

void fill_row(float* row, int64_t length, Pack value) {
  for_packs(length, [&](int64_t i, auto count) { store(value, row + i, count); });
}

bool copy(const Array& target, const Array& source) {
  const Loop loop(target, source);
  if (loop.strides[0][0] != 1 || loop.count == 0) return false;
  float* to = target.data<float>();
  if (source.dtype() == uint8) {
    copy_by_element(to, source.data<uint8_t>(), loop);
    return true;
  }
  if (source.dtype() != float32) return false;
  const float* from = source.data<float>();
  const int64_t step = loop.strides[0][1];
  for (int dim = 1; step != 0 && step != 1 && dim < loop.rank; ++dim) {
    if (loop.strides[dim][1] != 1) continue;
    copy_transposed(to, from, loop, dim);
    return true;
  }
  if (step == 1 && loop.sizes[0] == 2 && loop.rank > 1) {
    copy_pairs(to, from, loop);
    return true;
  }
  if ((step != 0 && step != 1) || loop.sizes[0] < lanes) {
    copy_by_element(to, from, loop);
    return true;
  }
  const int64_t rows_ahead = loop.rank > 1 ? ceil_div(512, loop.sizes[0]) : 0;
  const Offsets ahead = {rows_ahead * loop.strides[1][0], rows_ahead * loop.strides[1][1]};
  parallel_for(loop.count, 1, [&](int64_t begin, int64_t end) {
    loop.rows(begin, end, [&](const Offsets& at, int64_t length) {
      if (step == 0) return fill_row(to + at[0], length, Pack(from[at[1]]));
      copy_row(to + at[0], from + at[1], length, ahead);
    });
  });
  return true;
}

bool fill(const Array& x, double value) {
  const Loop loop(x);
  if (loop.strides[0][0] != 1) return false;
  parallel_for(loop.count, 1, [&](int64_t begin, int64_t end) {
    loop.rows(begin, end, [&](const Offsets& at, int64_t length) {
      fill_row(x.data<float>() + at[0], length, Pack(value));
    });
  });
  return true;
}

}  // namespace
}  // namespace tapegrad::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace tapegrad::kernels {
TAPEGRAD_TUNED(copy);
TAPEGRAD_TUNED(fill);
}  // namespace tapegrad::kernels
#endif
