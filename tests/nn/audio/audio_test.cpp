#include <gtest/gtest.h>

#include <cmath>
#include <numbers>

#include "support/errors.h"
#include "tapegrad/autograd/gradcheck.h"
#include "tapegrad/autograd/ops.h"
#include "tapegrad/autograd/tape.h"
#include "tapegrad/nn/audio/losses.h"
#include "tapegrad/nn/audio/quantizer.h"

namespace tapegrad::nn {
namespace {

/// A tone of 500 Hz at 8 kHz.
Tensor tone(int64_t samples) { return sin(arange(samples).to(float32) * (std::numbers::pi / 8)); }

TEST(LogMel, PutsSilenceAtMinusOneAndAFullToneNearOne) {
  const LogMel log_mel(LogMelOptions::for_rate(8000));
  EXPECT_TRUE(allclose(log_mel(zeros({2, 1})), full({2, 40, 1}, -1)));
  EXPECT_EQ(log_mel(tone(2048)).shape(), Shape({40, 16}));
  EXPECT_NEAR(amax(log_mel(tone(2048))).item(), 0.95, 0.06);
}

TEST(LogMel, IsInvertedClosely) {
  const LogMel log_mel(LogMelOptions::for_rate(8000));
  manual_seed(1);
  const Tensor picture = log_mel((0.5 * tone(2048)) + (0.02 * randn({2048})));
  const Tensor sound = log_mel.invert(picture);
  ASSERT_EQ(sound.shape(), Shape{2048});
  // 0.025 is one decibel.
  EXPECT_LT(l1_loss(log_mel(sound), picture).item(), 0.025);
  EXPECT_LT(amax(abs(log_mel.invert(full({40, 4}, -1)))).item(), 1e-6);
}

TEST(LogMel, GivesTheChannelsOfAClipOnePhase) {
  const LogMel log_mel(LogMelOptions::for_rate(8000));
  manual_seed(1);
  const Tensor noise = 0.2 * randn({2048});
  const Tensor picture = log_mel(stack({noise, (0.5 * noise) + (0.02 * randn({2048}))}));
  const Tensor sound = log_mel.invert_channels(picture);
  ASSERT_EQ(sound.shape(), Shape({2, 2048}));
  EXPECT_LT(l1_loss(log_mel(sound), picture).item(), 0.025);
  EXPECT_LT((norm(sound[0] - (2 * sound[1])) / norm(sound[0])).item(), 0.2);
}

TEST(LogMel, MatchesASoundToASpectrogramAndKeepsItsPhases) {
  const LogMel log_mel(LogMelOptions::for_rate(8000));
  manual_seed(1);
  for (const int64_t samples : {2048, 2000}) {
    const Tensor sound = (0.5 * tone(samples)) + (0.02 * randn({2, samples}));
    const Tensor picture = log_mel(sound);
    EXPECT_TRUE(allclose(log_mel.match(0.1 * sound, picture, 1), sound, {.atol = 0.01}));
    const Tensor from_noise = log_mel.match(randn({2, samples}), picture, 20);
    EXPECT_LT(l1_loss(log_mel(from_noise), picture).item(), 0.025);
  }
}

TEST(LogMel, MatchesToSilenceAndFromIt) {
  const LogMel log_mel(LogMelOptions::for_rate(8000));
  EXPECT_LT(amax(abs(log_mel.match(tone(512), full({40, 4}, -1), 2))).item(), 1e-6);
  EXPECT_TRUE(equal(log_mel.match(zeros({512}), full({40, 4}, 2), 2), zeros({512})));
}

TEST(LogMel, RefusesToMatchWhatDoesNotFit) {
  const LogMel log_mel(LogMelOptions::for_rate(8000));
  EXPECT_ERROR(log_mel.match(tone(512), zeros({40, 6}), 1), "up to 5 frames");
  EXPECT_ERROR(log_mel.match(tone(512), zeros({2, 40, 4}), 1), "the bands are (2, 40, 4)");
  EXPECT_ERROR(log_mel.match(tone(512), zeros({40, 4}), -1), "rounds must not be negative");
}

TEST(GriffinLim, ConvergesAndFasterWithMomentum) {
  const StftOptions options = {.n_fft = 64};
  const Tensor wanted = stft_magnitude(sin(square(linspace(0, 20, 512))), options);
  const auto error = [&](int64_t iterations, double momentum) {
    const Tensor found = griffin_lim(wanted, options, {iterations, momentum});
    return (norm(stft_magnitude(found, options) - wanted) / norm(wanted)).item();
  };
  EXPECT_LT(error(32, 0), error(0, 0) / 2);
  EXPECT_LT(error(32, 0.99), error(32, 0));
}

TEST(SpectralLosses, MeasureAChangeOfLevel) {
  manual_seed(1);
  const Tensor x = randn({2, 1, 256});
  const double magnitude = mean(stft_magnitude(x, {.n_fft = 32})).item();
  EXPECT_NEAR(stft_loss(2 * x, x, {32}).item(), magnitude + std::numbers::ln2, 1e-4);
  const MelLoss mel_loss({.sample_rate = 8000, .sizes = {128, 64}, .floor = 1e-9});
  EXPECT_NEAR(mel_loss(2 * x, x).item(), std::numbers::ln2, 1e-4);
  EXPECT_ERROR(stft_loss(x, x[0], {32}), "stft_loss", "(2, 1, 256)", "(1, 256)");
}

TEST(SpectralLosses, StayFiniteOnSilence) {
  const Tensor x = zeros({1, 64}).requires_grad_();
  const MelLoss mel_loss({.sample_rate = 8000, .sizes = {16}});
  Tape tape;
  tape.backward(stft_loss(x, tone(64).unsqueeze(0), {16}) + mel_loss(x, x.detach()));
  EXPECT_TRUE(equal(x.grad(), zeros_like(x)));
}

TEST(SpectralLosses, HaveRightGradients) {
  const Tensor x = randn({1, 40}, {.dtype = float64}).requires_grad_();
  const Tensor target = randn_like(x);
  const MelLoss mel_loss({.sample_rate = 8000, .sizes = {32, 16}});
  const auto loss = [&] { return stft_loss(x, target, {16, 8}) + mel_loss(x, target); };
  EXPECT_EQ(gradcheck(loss, {x}).message, "");
}

/// A quantiser of two channels whose projections change nothing.
VectorQuantizer plain_quantizer(const Tensor& codes) {
  VectorQuantizer quantizer(2, {.codebook_size = codes.size(0), .codebook_dim = 2, .patience = 3});
  quantizer.project_in.set_weight(eye(2).unsqueeze(2));
  quantizer.project_out.set_weight(eye(2).unsqueeze(2));
  quantizer.codebook.weight.copy_(codes);
  return quantizer;
}

TEST(VectorQuantizer, PicksByAngleAndPassesTheGradientStraightThrough) {
  const VectorQuantizer quantizer = plain_quantizer(tensor({{9, 0}, {0, 1}}));
  const Tensor x = tensor({{1, 2}, {0, 3}}).unsqueeze(0).requires_grad_();
  Tape tape;
  const auto [output, tokens, loss] = quantizer(x);
  EXPECT_EQ(tokens.to_vector<int64_t>(), (std::vector<int64_t>{0, 1}));
  EXPECT_TRUE(allclose(output[0], tensor({{9, 0}, {0, 1}})));
  EXPECT_NEAR(loss.item(), 1.25 * (64 + 4 + 4) / 4, 1e-4);
  tape.backward(sum(output));
  EXPECT_TRUE(allclose(x.grad(), ones_like(x)));
}

TEST(VectorQuantizer, RevivesACodeOnceItsPatienceEnds) {
  VectorQuantizer quantizer = plain_quantizer(tensor({{1, 0}, {-1, 0}}));
  const Tensor x = tensor({2, 1}, {1, 2, 1});
  for (int step = 1; step <= 3; ++step) {
    EXPECT_TRUE(equal(quantizer.codebook.weight.detach(), tensor({{1, 0}, {-1, 0}})));
    quantizer(x);
    quantizer.revive();
    EXPECT_EQ(quantizer.codes_in_use().item(), 1);
  }
  EXPECT_TRUE(allclose(quantizer.codebook.weight.detach(), tensor({{1, 0}, {2, 1}})));
  quantizer(x);
  quantizer.revive();
  EXPECT_EQ(quantizer.codes_in_use().item(), 2);
}

TEST(VectorQuantizer, LeavesAFrozenCodebookAsItIs) {
  const Tensor codes = tensor({{1, 0}, {-1, 0}});
  VectorQuantizer quantizer = plain_quantizer(codes);
  quantizer.requires_grad_(false);
  for (int step = 0; step < 5; ++step) {
    quantizer(tensor({2, 1}, {1, 2, 1}));
    quantizer.revive();
  }
  EXPECT_TRUE(equal(quantizer.codebook.weight.detach(), codes));
}

TEST(VectorQuantizer, RevivesTheSameHoweverTheBatchIsSplit) {
  const Tensor x = rand({4, 2, 5}) + 1;
  const auto revived = [&](int64_t part) {
    VectorQuantizer quantizer = plain_quantizer(tensor({{1, 1}, {-1, 0}, {0, -1}, {-1, -1}}));
    Random random(7);
    for (int step = 0; step < 3; ++step) {
      for (int64_t first = 0; first < 4; first += part) {
        random.seek(step, first);
        quantizer(x.narrow(0, first, part), random);
      }
      quantizer.revive();
    }
    return quantizer.codebook.weight.detach();
  };
  EXPECT_GE(amin(revived(4)).item(), 1);
  EXPECT_TRUE(allclose(revived(1), revived(4)));
}

TEST(VectorQuantizer, NeverRevivesFromNaNOrInEvaluation) {
  const Tensor codes = tensor({{1, 0}, {-1, 0}, {-1, -1}});
  VectorQuantizer quantizer = plain_quantizer(codes);
  for (int step = 0; step < 8; ++step) {
    quantizer.train(step < 4);
    quantizer(full({1, 2, 3}, step < 4 ? NAN : 1));
    quantizer.revive();
  }
  EXPECT_TRUE(equal(quantizer.codebook.weight.detach(), codes));
}

TEST(ResidualQuantizer, DecodesItsTokensAndKeepsItsRecordsOutOfTheStateDict) {
  const ResidualQuantizer quantizer(6, 3, {.codebook_size = 16, .codebook_dim = 4});
  const Quantized result = quantizer(randn({2, 6, 5}));
  EXPECT_EQ(result.tokens.shape(), Shape({2, 3, 5}));
  EXPECT_TRUE(allclose(quantizer.decode(result.tokens), result.output, {.atol = 1e-6}));
  EXPECT_EQ(quantizer.state_dict().size(), quantizer.parameters().size());
  EXPECT_ERROR(quantizer.decode(zeros({2, 4, 5}, {.dtype = int64})), "1 to 3", "(2, 4, 5)");
}

}  // namespace
}  // namespace tapegrad::nn
