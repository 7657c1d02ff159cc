#include <numbers>

#include "support/errors.h"
#include "support/values.h"
#include "tapegrad/autograd/ops.h"

namespace tapegrad {
namespace {

TEST(Rfft, HasKnownValuesForEachLengthNormAndDimension) {
  const Tensor x = tensor({1, 2, 3, 4});
  const Tensor z = tensor({{10, 0}, {-2, 2}, {-2, 0}});
  EXPECT_VALUES(rfft(x), z, 1e-5);
  EXPECT_VALUES(rfft(x, {.norm = FftNorm::ortho}), z / 2, 1e-5);
  EXPECT_VALUES(rfft(x, {.norm = FftNorm::forward}), z / 4, 1e-5);
  EXPECT_VALUES(rfft(x, {.n = 3}), tensor({{6, 0}, {-1.5, 0.8660254}}), 1e-5);
  EXPECT_VALUES(rfft(tensor({1}), {.n = 4}), tensor({{1, 0}, {1, 0}, {1, 0}}), 1e-5);
  EXPECT_VALUES(rfft(x.unsqueeze(1), {.dim = 0}), z.unsqueeze(1), 1e-5);
  EXPECT_VALUES(irfft(z), x, 1e-5);
  EXPECT_VALUES(irfft(tensor({{10, 7}, {-2, 2}, {-2, 7}})), x, 1e-5);
}

TEST(Rfft, FindsAToneAndIsUndoneAtAnyLength) {
  // The two primes go by way of a chirp.
  for (const int64_t n : {1, 2, 9, 30, 67, 256, 100003}) {
    const int64_t bin = n / 3;
    const Tensor phase = arange(n, {.dtype = float64}) * (2 * std::numbers::pi * bin / n);
    const Tensor x = (cos(phase) + sin(phase)).to(float32);
    const Tensor z = rfft(x, {.norm = FftNorm::forward});
    const Tensor expected = zeros({(n / 2) + 1, 2});
    expected[bin].copy_(bin == 0 ? tensor({1, 0}) : tensor({0.5, -0.5}));
    EXPECT_VALUES(z, expected, 1e-6) << n;
    EXPECT_VALUES(irfft(z, {.n = n, .norm = FftNorm::forward}), x, 1e-5) << n;
  }
}

TEST(Rfft, RefusesWhatIsNoSignalOrSpectrum) {
  EXPECT_ERROR(rfft(arange(4)), "rfft", "int64");
  EXPECT_ERROR(rfft(ones({4}), {.n = 0}), "rfft", "n must be positive");
  EXPECT_ERROR(rfft(ones({4}), {.dim = 1}), "rfft", "dimension 1");
  EXPECT_ERROR(irfft(ones({4, 3})), "irfft", "(..., bins, 2)", "(4, 3)");
  EXPECT_ERROR(irfft(ones({1, 2})), "irfft", "n must be positive");
  EXPECT_ERROR(irfft(ones({4, 2}), {.dim = 1}), "irfft", "dimension 1");
}

}  // namespace
}  // namespace tapegrad
