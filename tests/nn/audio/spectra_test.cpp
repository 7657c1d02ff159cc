#include "tapegrad/nn/audio/spectra.h"

#include <gtest/gtest.h>

#include "nn/audio/streaming.h"
#include "support/errors.h"
#include "support/sounds.h"
#include "support/values.h"
#include "tapegrad/autograd/gradcheck.h"
#include "tapegrad/nn/audio/spectrogram.h"

namespace tapegrad::nn {
namespace {

using test::spectral_miss;
using test::voice;

constexpr int64_t spectra_hop = 32;

Spectra frames_of(const Spectra& all, int64_t first, int64_t count) {
  const auto part = [&](const Tensor& x) { return x.defined() ? x.narrow(1, first, count) : x; };
  return {part(all.levels), part(all.time_turns), part(all.frequency_turns), part(all.doubts)};
}

TEST(Spectra, TellAToneByItsLevelAndItsTurn) {
  // A quarter of a bin above bin 10, of 128 samples.
  const Tensor tone = sin(arange(1024).to(float32) * (2 * std::numbers::pi * 10.25 / 128));
  const Spectra spectra = Spectra::of(tone.unsqueeze(0), spectra_hop);
  ASSERT_EQ(spectra.levels.shape(), Shape({1, 32, 65}));
  EXPECT_NEAR(spectra.levels[0][16][10].item(), -0.73, 0.02);
  EXPECT_NEAR(std::remainder(spectra.time_turns[0][16][10].item(), 2 * std::numbers::pi),
              2 * std::numbers::pi * 0.25 / 4, 1e-3);
  EXPECT_ERROR(Spectra::of(zeros({1, 33}), spectra_hop), "multiple of the hop 32", "(1, 33)");
}

TEST(Spectra, HaveLossesThatAreZeroWhenRightAndOneForAGuess) {
  manual_seed(1);
  const Spectra real = Spectra::of(0.3 * randn({2, 2048}), spectra_hop);
  EXPECT_NEAR(loudness_loss(real, real).item() + phase_loss(real, real).item(), 0, 1e-6);
  const auto guess = [&] { return 2 * std::numbers::pi * rand(real.levels.shape()); };
  EXPECT_NEAR(phase_loss({real.levels, guess(), guess()}, real).item(), 1, 0.05);
  EXPECT_ERROR(phase_loss(frames_of(real, 0, 3), real), "phase_loss", "(2, 3, 65)");
}

TEST(Spectra, HaveLossesWithRightGradients) {
  const Spectra real = Spectra::of(randn({2, 4}, {.dtype = float64}), 2);
  const auto any = [&] { return randn_like(real.levels).requires_grad_(); };
  const Spectra made = {any(), any(), any()};
  const auto loss = [&] { return loudness_loss(made, real) + phase_loss(made, real); };
  EXPECT_EQ(gradcheck(loss, {made.levels, made.time_turns, made.frequency_turns}).message, "");
  const auto steepness = [&] {
    const ValueAndGrad at = value_and_grad(
        [&](const Tensor& x) {
          const Spectra moved = {x, x * 2, made.frequency_turns};
          return loudness_loss(moved, real) + phase_loss(moved, real) + mean(moved.loudness());
        },
        made.levels);
    return sum(square(at.grad));
  };
  EXPECT_EQ(gradcheck(steepness, {made.levels}).message, "");
}

TEST(Synthesiser, NeedsTheTurnsToComeClose) {
  const Tensor sound = voice(4096).unsqueeze(0);
  Spectra spectra = Spectra::of(sound, spectra_hop);
  // The sound is cut off at both ends.
  const auto miss = [&] {
    return spectral_miss(Synthesiser()(spectra).slice(1, 512, -512), sound.slice(1, 512, -512));
  };
  const double with_turns = miss();
  EXPECT_LT(with_turns, 0.03);
  spectra.time_turns = spectra.frequency_turns = zeros_like(spectra.levels);
  EXPECT_GT(miss(), 3 * with_turns);
}

TEST(Synthesiser, GivesInBlocksWhatItGivesInOnePiece) {
  manual_seed(1);
  Spectra spectra = Spectra::of(voice(200 * spectra_hop).unsqueeze(0), spectra_hop);
  spectra.doubts = 0.5 * rand(spectra.levels.shape());
  constexpr int64_t context = Synthesiser::context_frames;
  Synthesiser synthesiser;
  const Tensor head = synthesiser(frames_of(spectra, 0, 100 + context));
  const Tensor tail =
      synthesiser(frames_of(spectra, 100 - context, 100 + context), 100 - context, context);
  EXPECT_VALUES(cat({head.slice(1, 0, 100 * spectra_hop), tail.slice(1, context * spectra_hop)}, 1),
                Synthesiser()(spectra), 2e-3);
  EXPECT_ERROR(Synthesiser()(spectra, 10, 5), "not in the block before");
}

TEST(Synthesiser, MakesNoiseThatDoesNotRingWhereTheNetworkDoubts) {
  const Tensor none = zeros({1, 256, 65});
  const auto echo = [&](double doubt) {
    const Tensor sound = Synthesiser()({none - 4, none, none, none + doubt})[0];
    double loudest = 0;
    for (int64_t lag = spectra_hop; lag <= 4 * spectra_hop; lag += spectra_hop) {
      const Tensor product = sum(sound.slice(0, lag) * sound.slice(0, 0, -lag));
      loudest = std::max(loudest, std::abs((product / sum(square(sound))).item()));
    }
    return loudest;
  };
  EXPECT_GT(echo(0), 0.3);
  EXPECT_LT(echo(0.4), 0.1);
}

TEST(Synthesiser, KeepsAPannedSoundInPhaseThoughItsTurnsErr) {
  manual_seed(1);
  const Tensor sound = voice(8192);
  Spectra spectra = Spectra::of(stack({sound, 0.5 * sound}), spectra_hop);
  spectra.time_turns = spectra.time_turns + (0.1 * randn({2, 256, 1}));
  const Tensor made = Synthesiser()(spectra);
  EXPECT_LT(test::side_level(stack({made[0], 2 * made[1]})), -25);
}

TEST(Synthesiser, DoesNotGrowARoundingErrorIntoAnotherWave) {
  const Shape shape = {1, 600, 65};
  const Spectra rough = {randn(shape) - 4, 0.5 * randn(shape), 0.5 * randn(shape),
                         full(shape, 0.4)};
  Spectra nudged = rough;
  nudged.time_turns = rough.time_turns + (1e-6 * randn(shape));
  EXPECT_VALUES(Synthesiser()(nudged), Synthesiser()(rough), 2e-4);
}

TEST(Synthesiser, StaysFiniteWhateverANetworkSays) {
  manual_seed(1);
  const auto wild = [] { return 1e4 * randn({2, 20, 9}); };
  EXPECT_LT(amax(abs(Synthesiser()({wild(), wild(), wild(), wild()}))).item(), 1e3);
}

TEST(Limiter, KeepsTheLevelOfALoudSoundAndLeavesAQuietOne) {
  manual_seed(1);
  const Tensor sound = cat({0.5 * randn({2, 4096}), 0.1 * randn({2, 2048})}, 1);
  const Tensor result = limited(sound, 1, spectra_hop);
  EXPECT_LE(amax(abs(result)).item(), 1 + 1e-6);
  // Turning it down as a whole would halve it.
  EXPECT_GT((norm(result) / norm(sound)).item(), 0.93);
  EXPECT_VALUES(result.slice(1, 5120), sound.slice(1, 5120), 1e-5);
  // The start of a block changes nothing beyond a few hops.
  EXPECT_VALUES(limited(sound.slice(1, 1024), 1, spectra_hop).slice(1, 512), result.slice(1, 1536),
                2e-3);
}

TEST(WithMagnitudes, KeepsThePhases) {
  EXPECT_VALUES(with_magnitudes(tensor({{3, 4}, {0, -2}, {0, 0}}), tensor({10, 1, 7})),
                tensor({{6, 8}, {0, -1}, {0, 0}}), 1e-6);
  EXPECT_ERROR(with_magnitudes(zeros({3, 2}), zeros({4})), "with_magnitudes", "(4)");
}

}  // namespace
}  // namespace tapegrad::nn
