#include "kernels/cpu/gemm/pairs.h"

#include "kernels/dims.h"
#include "kernels/loop.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/cpu/gemm/pairs.cpp"
#include "kernels/cpu/tuned.h"

HWY_BEFORE_NAMESPACE();
namespace tapegrad::kernels::HWY_NAMESPACE {
namespace {

/// The nearest bfloat16 in the upper half, and the even one in a tie. It has no branch, so that the
/// compiler takes whole vectors.
TAPEGRAD_INLINE uint32_t rounded(float x) {
  uint32_t bits = 0;
  std::memcpy(&bits, &x, sizeof bits);
  const bool is_nan = (bits & 0x7FFFFFFFU) > 0x7F800000U;
  return (is_nan ? 0x7FC00000U : bits + 0x7FFFU + ((bits >> 16U) & 1U)) & 0xFFFF0000U;
}

void pair_row(const float* first, int64_t step, int64_t partner, int64_t length, float* out) {
  const auto run = [&](int64_t each, int64_t other) TAPEGRAD_INLINED {
    for (int64_t i = 0; i < length; ++i) {
      const uint32_t pair = (rounded(first[i * each]) >> 16U) | rounded(first[(i * each) + other]);
      std::memcpy(out + i, &pair, sizeof pair);
    }
  };
  if (step == 1) return run(1, partner);
  if (step == 2 && partner == 1) return run(2, 1);
  run(step, partner);
}

}  // namespace
}  // namespace tapegrad::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace tapegrad::kernels {

HWY_EXPORT(pair_row);

bool takes_pairs(int64_t rows, int64_t columns, int64_t depth) {
  return Bf16Products::active() && std::min({rows, columns, depth}) >= 32;
}

Array paired(const Array& x, int dim) {
  const Array firsts = x.narrow(dim, 0, x.size(dim) / 2, 2);
  Array pairs = Array::empty(firsts.shape(), x.layout().order(), float32, cpu);
  const Loop loop(pairs, firsts);
  parallel_for(loop.count, 2, [&](int64_t begin, int64_t end) {
    loop.rows(begin, end, [&](const Offsets& at, int64_t length) {
      HWY_DYNAMIC_DISPATCH(pair_row)
      (x.data<float>() + at[1], loop.strides[0][1], x.stride(dim), length,
       pairs.data<float>() + at[0]);
    });
  });
  return pairs;
}

}  // namespace tapegrad::kernels
#endif
