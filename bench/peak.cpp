#include "bench/peak.h"

#include "tapegrad/core/threads.h"
#include "tapegrad/kernels/copy.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "bench/peak.cpp"
#include "kernels/cpu/tuned.h"

HWY_BEFORE_NAMESPACE();
namespace tapegrad::bench::HWY_NAMESPACE {

#include "kernels/cpu/gemm/pack.inc"

namespace {

double spin(float* result) {
  constexpr int chains = 12;
  constexpr int rounds = 4'000'000;
  std::array<Pack, chains> sums;
  unroll<chains>([&](int i) TAPEGRAD_INLINED { sums[i] = Pack(i); });
  const Pack half(*result);
  for (int round = 0; round < rounds; ++round) {
    unroll<chains>([&](int i) TAPEGRAD_INLINED { sums[i] = fma(sums[i], half, half); });
  }
  unroll<chains>([&](int i) TAPEGRAD_INLINED { *result += total(sums[i]); });
  return 2.0 * lanes * chains * rounds;
}

}  // namespace
}  // namespace tapegrad::bench::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace tapegrad::bench {

HWY_EXPORT(spin);

double spin_arithmetic() {
  std::vector<float> results(num_threads(), 0.5F);
  std::vector<double> operations(num_threads());
  for_tasks(num_threads(), num_threads(), [&](int64_t /*task*/, int64_t thread) {
    operations[thread] = HWY_DYNAMIC_DISPATCH(spin)(&results[thread]);
  });
  return operations[0] * num_threads();
}

double stream_memory(int64_t floats) {
  static const Array from = kernels::zeros({floats});
  static const Array to = kernels::zeros({floats});
  kernels::copy(from, to);
  return 2.0 * sizeof(float) * static_cast<double>(floats);
}

}  // namespace tapegrad::bench
#endif
