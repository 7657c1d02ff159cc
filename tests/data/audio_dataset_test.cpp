#include "tapegrad/data/audio_dataset.h"

#include <gtest/gtest.h>

#include <algorithm>
#include <set>

#include "support/errors.h"
#include "support/scratch.h"
#include "support/warnings.h"
#include "tapegrad/autograd/media.h"
#include "tapegrad/autograd/ops.h"

namespace tapegrad::train {
namespace {

Tensor item(const Dataset& data, int64_t index, uint64_t seed = 0) {
  const Tensor values = empty(data.item_shape());
  Random random(seed);
  data.read(index, random, values.span<float>());
  return values;
}

bool says(const Dataset& data, const std::string& line) {
  const std::vector<std::string> lines = data.describe();
  return std::ranges::find(lines, line) != lines.end();
}

class Clips : public testing::Test {
 protected:
  test::Scratch scratch;
};

TEST_F(Clips, AreScaledAndPadded) {
  save_audio(scratch / "a.wav", tensor({0.25, -0.125}), 8000);
  save_audio(scratch / "b.wav", zeros({3}), 8000);
  const AudioDataset data(scratch.path(), {.channels = 2, .samples = 3});
  EXPECT_TRUE(
      allclose(item(data, 0), tensor({{0.95, -0.475, 0}, {0.95, -0.475, 0}}), {.atol = 1e-4}));
  EXPECT_TRUE(equal(item(data, 1), zeros({2, 3})));
  EXPECT_TRUE(says(data, "padding 1 clip with silence"));
  EXPECT_TRUE(says(data, "converting 2 clips to 2 channels"));
  EXPECT_ERROR(item(data, 2), "no item 2");
}

TEST_F(Clips, ARecordingIsCutAtRandomOrInOrder) {
  const Tensor ramp = linspace(0, 0.95, 1000);
  save_audio(scratch / "a.wav", ramp, 100);
  const AudioDataset random(scratch.path(), {.samples = 100, .keep_attacks = true});
  EXPECT_EQ(random.size(), 10);
  std::set<double> starts;
  for (int seed = 0; seed < 8; ++seed) {
    const Tensor segment = item(random, 0, seed)[0];
    starts.insert(segment[0].item());
    EXPECT_TRUE(allclose(segment - segment[0], ramp.narrow(0, 0, 100), {.atol = 2e-4}));
  }
  EXPECT_GT(starts.size(), 4);
  const AudioDataset ordered(scratch.path(), {.samples = 100, .random_segments = false});
  EXPECT_TRUE(allclose(item(ordered, 3)[0], ramp.narrow(0, 300, 100), {.atol = 1e-4}));
}

TEST_F(Clips, AHitKeepsItsAttack) {
  save_audio(scratch / "a.wav", linspace(0.5, 0, 400), 100);
  const AudioDataset data(scratch.path(), {.samples = 50, .keep_attacks = true});
  EXPECT_EQ(data.size(), 1);
  for (int seed = 0; seed < 4; ++seed) EXPECT_NEAR(item(data, 0, seed)[0][0].item(), 0.95, 1e-4);
}

TEST_F(Clips, StreamedItemsEqualCachedOnes) {
  save_audio(scratch / "a.flac", 0.1 * randn({2, 9000}), 22050);
  save_audio(scratch / "b.wav", 0.1 * randn({3000}), 8000);
  save_audio(scratch / "c.wav", 0.1 * randn({100}), 8000);
  save_audio(scratch / "d.mp3", 0.1 * randn({3000}), 8000);
  const AudioDataset cached(scratch.path(), {.samples = 500});
  const AudioDataset streamed(scratch.path(), {.samples = 500, .cache_bytes = 0});
  EXPECT_EQ(cached.sample_rate(), 8000);
  EXPECT_TRUE(says(cached, "resampling 1 clip to 8000 Hz"));
  EXPECT_TRUE(says(streamed, "streaming 4 clips from disk"));
  for (int i = 0; i < cached.size(); ++i) {
    EXPECT_TRUE(allclose(item(streamed, i, i), item(cached, i, i), {.atol = 1e-4})) << i;
  }
}

TEST_F(Clips, GiveOnlyTheirExcerptsAtTheirSpeeds) {
  const Tensor ramp = linspace(0, 0.95, 4000);
  save_audio(scratch / "a.wav", ramp, 8000);
  AudioDatasetOptions options = {
      .samples = 500, .random_segments = false, .excerpts = {{0, 700, 500}, {0, 2000, 1000, 2}}};
  const AudioDataset data(scratch.path(), options);
  ASSERT_EQ(data.size(), 2);
  EXPECT_TRUE(allclose(item(data, 0)[0], ramp.narrow(0, 700, 500), {.atol = 1e-4}));
  EXPECT_TRUE(allclose(item(data, 1)[0], ramp.view({-1, 2}).select(1, 0).narrow(0, 1000, 500),
                       {.atol = 1e-3}));
  options.excerpts = {{0, 3999, 2}};
  EXPECT_ERROR(AudioDataset(scratch.path(), options), "no 2 samples from 3999");
}

TEST_F(Clips, KeepTheDepthOfADeepRecording) {
  save_audio(scratch / "a.wav", tensor({0.5, 0x1p-21}), 8000, SampleFormat::int24);
  for (const int64_t cache_bytes : {0, 100}) {
    const AudioDataset data(scratch.path(), {.samples = 2, .cache_bytes = cache_bytes});
    EXPECT_FLOAT_EQ(item(data, 0)[0][1].item(), 0.95 * 0x1p-20);
  }
}

TEST_F(Clips, InOppositePhaseMixToWhatEachChannelHolds) {
  save_audio(scratch / "a.wav", tensor({{0.5, -0.25}, {-0.5, 0.25}}), 8000);
  const AudioDataset data(scratch.path(), {.samples = 2});
  EXPECT_TRUE(allclose(item(data, 0)[0], tensor({0.95, -0.475}), {.atol = 1e-4}));
}

TEST_F(Clips, UnreadableAndEmptyOnesAreSkippedByName) {
  save_audio(scratch / "kick/good.wav", ones({9}), 8000);
  save_audio(scratch / "kick/empty.wav", ones({0}), 8000);
  scratch.write("kick/broken.wav", "RIFF");
  save_audio(scratch / "snare/good.wav", ones({9}), 8000);
  const test::Warnings warnings;
  const AudioDataset data(AudioFolder(scratch.path(), {.enabled = true}), {.samples = 5});
  EXPECT_EQ(data.skipped(), 2);
  EXPECT_EQ(warnings.count("broken.wav"), 1);
  EXPECT_EQ(warnings.count("empty.wav"), 1);
  ASSERT_EQ(data.size(), 4);
  EXPECT_EQ(data.classes()[data.label(1)], "kick");
  EXPECT_EQ(data.classes()[data.label(2)], "snare");
}

}  // namespace
}  // namespace tapegrad::train
