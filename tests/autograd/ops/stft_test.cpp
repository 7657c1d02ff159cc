#include "tapegrad/autograd/ops/stft.h"

#include <gtest/gtest.h>

#include <cmath>
#include <numbers>

#include "support/errors.h"
#include "tapegrad/autograd/gradcheck.h"
#include "tapegrad/autograd/ops.h"
#include "tapegrad/autograd/tape.h"

namespace tapegrad {
namespace {

constexpr TensorOptions precise = {.dtype = float64};

TEST(Stft, FindsAToneInItsBin) {
  const Tensor tone = cos(arange(64, precise) * (2 * std::numbers::pi * 3 / 16));
  const Tensor frame = stft_magnitude(tone, {.n_fft = 16}).select(1, 8);
  EXPECT_TRUE(allclose(frame, tensor({0, 0, 2, 4, 2, 0, 0, 0, 0}, precise), {.atol = 1e-12}));
}

TEST(Stft, AShortClipIsAnErrorAndNotAnOverrun) {
  EXPECT_ERROR(stft(ones({1, 8}), {.n_fft = 16, .hop = 4}), "stft", "at least 9 samples", "(1, 8)");
  EXPECT_EQ(stft_magnitude(ones({1, 9}), {.n_fft = 16, .hop = 4}).shape(), Shape({1, 9, 3}));
  EXPECT_EQ(stft(ones({1}), {.n_fft = 16, .pad_mode = PadMode::constant}).shape(),
            Shape({9, 1, 2}));
}

TEST(Stft, SilenceHasAFiniteGradient) {
  for (const double level : {0.0, 1e-30}) {
    const Tensor x = full({1, 64}, level).requires_grad_();
    Tape tape;
    const Tensor loss = sum(stft_magnitude(x, {.n_fft = 16, .hop = 4}));
    tape.backward(loss);
    // Each of 17 frames has 8 in bin 0 and 4 in bin 1.
    EXPECT_NEAR(loss.item(), 17 * 12 * level, 1e-3 * level);
    EXPECT_EQ(sum(isfinite(x.grad())).item(), 64);
    EXPECT_EQ(equal(x.grad(), zeros_like(x)), level == 0);
  }
}

TEST(Stft, IsUndoneByItsInverse) {
  const Tensor x = randn({2, 3, 101}, precise);
  for (const StftOptions& options : {StftOptions{.n_fft = 16},
                                     {.n_fft = 15, .hop = 4},
                                     {.n_fft = 22, .hop = 3, .win_length = 13},
                                     {.n_fft = 32, .pad_mode = PadMode::constant}}) {
    EXPECT_TRUE(allclose(istft(stft(x, options), options, 101), x)) << options.n_fft;
  }
}

TEST(Stft, HasRightGradientsForOddSizesZeroPaddingAndStrides) {
  const Tensor x = randn({19, 2}, precise).requires_grad_();
  for (const PadMode mode : {PadMode::reflect, PadMode::constant}) {
    const StftOptions options = {.n_fft = 7, .hop = 2, .pad_mode = mode};
    const auto round_trip = [&] {
      return istft(square(stft(x.transpose(0, 1), options)), options);
    };
    EXPECT_EQ(gradcheck(round_trip, {x}).message, "");
  }
}

TEST(Stft, HasNoInverseWhereTheWindowsHideASample) {
  const StftOptions uncentred = {.n_fft = 16, .center = false};
  EXPECT_ERROR(istft(stft(ones({64}), uncentred), uncentred), "istft", "sample 0", "center");
  EXPECT_ERROR(istft(ones({9, 3, 2}), {.n_fft = 16, .hop = 2, .win_length = 8}, 12), "sample 11");
  EXPECT_ERROR(istft(ones({2049, 3, 2}), {.n_fft = 4096, .hop = 4095}), "istft", "smaller hop");
  EXPECT_EQ(istft(ones({9, 3, 2}), {.n_fft = 16}, 20)[-1].item(), 0);
}

TEST(Stft, RefusesBadArguments) {
  const Tensor x = ones({1, 64});
  EXPECT_ERROR(stft(Tensor()), "stft");
  EXPECT_ERROR(stft(x, {.n_fft = 1}), "n_fft");
  EXPECT_ERROR(stft(x, {.n_fft = 16, .hop = -1}), "hop");
  EXPECT_ERROR(stft(x, {.n_fft = 16, .win_length = 17}), "win_length");
  EXPECT_ERROR(istft(ones({1, 8, 3, 2}), {.n_fft = 16}), "istft", "(..., 9, frames, 2)");
  EXPECT_ERROR(istft(ones({1, 9, 3, 2}), {.n_fft = 16, .hop = 16}), "overlap");
  EXPECT_ERROR(mel_filterbank({.f_min = 9000}), "mel_filterbank", "f_min");
}

}  // namespace
}  // namespace tapegrad
