#include "tapegrad/nn/audio/hits.h"

#include <gtest/gtest.h>

#include "nn/audio/attack.h"
#include "support/errors.h"
#include "support/scratch.h"
#include "support/sounds.h"
#include "support/values.h"
#include "tapegrad/autograd/media.h"
#include "tapegrad/nn/audio/audio_pipeline.h"

namespace tapegrad::nn {
namespace {

using test::drum;
using test::side_level;

Tensor through_hits(const Tensor& sound, int rate) {
  HitsConfig config = HitsConfig::for_rate(rate);
  config.channels = sound.size(0);
  config.samples = sound.size(1);
  const Hits hits(config);
  return hits.decode(hits.encode(sound.unsqueeze(0)))[0];
}

/// The seconds until a sound first has half of its peak.
double rise_of(const Tensor& sound, int rate) {
  const Tensor sizes = abs(sound);
  return argmax((sizes >= amax(sizes) / 2).to(float32), 0).item() / rate;
}

TEST(Hits, KeepAKicksBassAndAttackAtEveryRate) {
  for (const int rate : {8000, 16000, 44100, 48000}) {
    SCOPED_TRACE(rate);
    const Tensor kick = drum(60, rate);
    const Tensor made = through_hits(kick.unsqueeze(0), rate)[0];
    // Half a second has a bin for each 2 Hz.
    const Tensor powers = sum(square(rfft(made)), 1);
    EXPECT_GT((sum(powers.slice(0, 15, 50)) / sum(powers)).item(), 0.9);
    EXPECT_NEAR((norm(made) / norm(kick)).item(), 1, 0.2);
    EXPECT_LT(rise_of(made, rate), rise_of(kick, rate) + 0.005);
    EXPECT_EQ(made[0].item(), 0);
    EXPECT_LE(amax(abs(made)).item(), 0.9501);
  }
}

TEST(Hits, KeepTheAttackOfNoiseAndEndWhenItHasDiedAway) {
  manual_seed(1);
  const Tensor snare = 0.25 * randn({1, 16000}) * exp(linspace(0, -40, 16000));
  const Tensor made = through_hits(snare, 16000)[0];
  EXPECT_LT(rise_of(made, 16000), 0.003);
  EXPECT_GT(amax(abs(made.slice(0, 1500))).item(), 1e-3);
  EXPECT_EQ(amax(abs(made.slice(0, 6000))).item(), 0);
}

TEST(Hits, KeepTheStereoImage) {
  manual_seed(1);
  const Tensor noises = 0.2 * randn({2, 8000}) * exp(linspace(0, -8, 8000));
  EXPECT_LT(side_level(through_hits(stack({noises[0], noises[0]}), 16000)), -60);
  EXPECT_NEAR(side_level(through_hits(noises, 16000)), 0, 2);
  const Tensor panned = through_hits(stack({noises[0], 0.25 * noises[0]}), 16000);
  EXPECT_LT((norm(panned[1] - (0.25 * panned[0])) / norm(panned[0])).item(), 0.05);
}

TEST(Hits, KeepSilenceAndRefuseWhatDoesNotFit) {
  EXPECT_LT(amax(abs(through_hits(zeros({2, 100}), 8000))).item(), 1e-6);
  const Hits hits({.samples = 100});
  EXPECT_ERROR(hits.encode(zeros({1, 2, 100})), "Hits::encode", "(N, 1, 100)");
  EXPECT_ERROR(hits.decode(zeros({1, 1, 64, 64})), "Hits::decode", "(N, 1, 128, 64)");
  EXPECT_ERROR(hits.decode(full({1, 1, 128, 64}, NAN)), "Hits::decode");
  EXPECT_ERROR(Hits({.channels = 3}), "channels");
}

TEST(Attack, FindsTheOnsetAndTellsAHitFromANote) {
  const test::Scratch scratch;
  const auto attack_of = [&](const Tensor& sound) {
    save_audio(scratch / "a.wav", sound, 8000);
    return Attack::measure(scratch / "a.wav", ClipInfo::measure(scratch / "a.wav"));
  };
  manual_seed(1);
  const Attack late = attack_of(0.1 * cat({0.003 * randn({2000}), drum(200, 8000)}));
  EXPECT_NEAR(late.onset, 1998, 2);
  EXPECT_TRUE(late.is_one_shot);
  const Attack padded = attack_of(cat({drum(200, 8000), zeros({13 * 8000})}));
  EXPECT_NEAR(padded.end, 2800, 100);
  EXPECT_TRUE(padded.is_one_shot);
  EXPECT_FALSE(attack_of(test::voice(4000)).is_one_shot);
  EXPECT_FALSE(
      attack_of(cat({test::voice(800) * linspace(0, 1, 800), drum(200, 8000)})).is_one_shot);
  EXPECT_FALSE(attack_of(zeros({100})).is_one_shot);
}

TEST(Spectrograms, ThatArePannedKeepTheMiddleDespiteSmallErrors) {
  manual_seed(1);
  const Tensor sound = test::voice(2048).expand({1, 2, -1});
  const Tensor errors = 0.03 * randn({1, 2, 40, 16});
  const auto side = [&](bool panned) {
    const Spectrograms space(LogMelOptions::for_rate(8000), 16, 2048, panned);
    return side_level(space.decode(space.encode(sound) + errors)[0]);
  };
  EXPECT_LT(side(true), -40);
  EXPECT_GT(side(false), -30);

  const Spectrograms space(LogMelOptions::for_rate(8000), 16, 2048, true);
  const Tensor left = space.decode(space.encode(sound * tensor({1, 0.25}, {2, 1})))[0];
  EXPECT_NEAR((norm(left[0]) / norm(left[1])).item(), 4, 0.2);
}

}  // namespace
}  // namespace tapegrad::nn
