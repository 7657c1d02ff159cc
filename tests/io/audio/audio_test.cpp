#include "io/audio/audio.h"

#include <gtest/gtest.h>

#include <cmath>
#include <numbers>

#include "io/arrays/raw_array.h"
#include "io/audio/samples.h"
#include "io/folder.h"
#include "support/errors.h"
#include "support/scratch.h"
#include "support/values.h"
#include "support/warnings.h"
#include "tapegrad/autograd/media.h"
#include "tapegrad/autograd/ops.h"

namespace tapegrad::io {
namespace {

using namespace std::string_literals;

/// 300 Hz on the left and 600 Hz on the right.
Array tones(int rate, int64_t frames) {
  Array samples = Array::empty({2, frames});
  for (int64_t i = 0; i < 2 * frames; ++i) {
    const double cycles = (i < frames ? 300.0 : 600.0) * static_cast<double>(i % frames) / rate;
    samples.data<float>()[i] = static_cast<float>(0.5 * std::sin(2 * std::numbers::pi * cycles));
  }
  return samples;
}

std::string float_wav(const std::vector<float>& samples) {
  const size_t bytes = 4 * samples.size();
  return "RIFF" + to_bytes(36 + bytes, 4) + "WAVEfmt \x10\0\0\0\3\0\1\0"s + to_bytes(8000, 4) +
         to_bytes(32000, 4) + "\4\0\x20\0"s + "data" + to_bytes(bytes, 4) +
         std::string(reinterpret_cast<const char*>(samples.data()), bytes);
}

class AudioFiles : public testing::Test {
 protected:
  test::Scratch scratch;
  test::Warnings warnings;
};

TEST_F(AudioFiles, SixteenBitsClipRatherThanWrap) {
  for (const char* name : {"a.wav", "a.flac", "a.aiff"}) {
    save_audio(scratch / name, tensor({-1.5, -1, 0.25, 1, 1.5}), 8000);
    EXPECT_VALUES(load_audio(scratch / name).samples.select(0, 0) * 32768,
                  tensor({-32768, -32768, 8192, 32767, 32767}));
    EXPECT_EQ(warnings.count(name + ": the sound peaks at 1.5 and is clipped"s), 1);
  }
}

TEST_F(AudioFiles, DeeperFormatsKeepFineStepsAndFloatsTheirHeadroom) {
  const auto round_trip = [&](const char* name, const Tensor& sound, SampleFormat format) {
    save_audio(scratch / name, sound, 8000, format);
    EXPECT_VALUES(load_audio(scratch / name).samples[0], sound) << name;
    EXPECT_EQ(AudioReader(scratch / name).sample_format(), format) << name;
  };
  for (const char* name : {"a.wav", "a.flac", "a.aiff"}) {
    round_trip(name, tensor({0x1p-23, -1, 0.5}), SampleFormat::int24);
  }
  round_trip("a.wav", tensor({0x1p-31, -1, 0.5}), SampleFormat::int32);
  round_trip("a.wav", tensor({1e-20, -4, 2}), SampleFormat::float32);
}

TEST_F(AudioFiles, ASampleThatIsNotFiniteIsNeverWritten) {
  EXPECT_ERROR(save_audio(scratch / "a.wav", tensor({0, NAN}), 8000), "a.wav", "not finite");
  EXPECT_FALSE(exists(scratch / "a.wav"));
}

TEST_F(AudioFiles, ChannelsInOppositePhaseDoNotCancel) {
  const Tensor left(tones(8000, 800).narrow(0, 0, 1));
  save_audio(scratch / "a.wav", cat({left, -0.5 * left}), 8000);
  EXPECT_VALUES(load_audio(scratch / "a.wav", {.channels = 1}).samples, 0.75 * left, 1e-4);
  EXPECT_VALUES(load_audio(scratch / "a.wav", {.channels = 2}).samples, cat({left, -0.5 * left}),
                1e-4);
  EXPECT_EQ(Polarity().add(tones(8000, 800)).inverted(), 0);
}

TEST_F(AudioFiles, ASilentFirstChannelDoesNotMakeOppositePhasesCancel) {
  const Tensor live(tones(8000, 800).narrow(0, 0, 1));
  save_audio(scratch / "a.wav", cat({0 * live, live, -live, -live}), 8000);
  EXPECT_VALUES(load_audio(scratch / "a.wav", {.channels = 1}).samples, 0.75 * live, 1e-4);
}

TEST_F(AudioFiles, StreamAndSeekInEveryFormat) {
  const Array samples = tones(16000, 12000);
  for (const std::string name : {"a.wav", "a.flac", "a.aiff", "a.ogg", "a.mp3"}) {
    SCOPED_TRACE(name);
    AudioWriter writer(scratch / name, 16000, 2);
    writer.write(samples.narrow(1, 0, 5000));
    writer.write(samples.narrow(1, 5000, 7000));
    writer.commit();

    AudioReader reader(scratch / name);
    const double tolerance = name == "a.ogg" || name == "a.mp3" ? 0.1 : 0x1p-16;
    for (const int64_t first : {7001, 2000}) {
      reader.seek(first);
      EXPECT_VALUES(Tensor(reader.read(500)), Tensor(samples.narrow(1, first, 500)), tolerance);
    }
    EXPECT_EQ(reader.read(1'000'000).size(1), 9500);
    EXPECT_FALSE(reader.truncated());
  }
}

TEST_F(AudioFiles, SeekingFarIntoAnMp3GivesWhatReadingDoes) {
  write_audio(scratch / "a.mp3", tones(16000, 100'000), 16000);
  const Array whole = read_audio(scratch / "a.mp3").samples;
  AudioReader reader(scratch / "a.mp3");
  reader.seek(90'001);
  EXPECT_VALUES(Tensor(reader.read(500)), Tensor(whole.narrow(1, 90'001, 500)), 1e-5);
}

TEST_F(AudioFiles, AnRf64IsTruncatedOnlyIfBytesAreMissing) {
  const std::string chunks = float_wav({0, 0.25, 0.5, 0.75}).substr(12);
  const std::string bytes = "RF64\xff\xff\xff\xffWAVEds64\x1c\0\0\0"s +
                            to_bytes(40 + chunks.size(), 8) + to_bytes(16, 8) + to_bytes(999, 8) +
                            to_bytes(0, 4) + chunks;
  EXPECT_FALSE(AudioReader(scratch.write("whole.wav", bytes)).truncated());
  EXPECT_TRUE(AudioReader(scratch.write("cut.wav", bytes.substr(0, bytes.size() - 8))).truncated());
}

TEST_F(AudioFiles, AFlacOfUnknownLengthIsCounted) {
  write_audio(scratch / "a.flac", tones(8000, 9000), 8000);
  AudioReader reader(
      scratch.write("b.flac", read_file(scratch / "a.flac").replace(22, 4, 4, '\0')));
  reader.seek(8000);
  EXPECT_VALUES(Tensor(reader.read(2000)), Tensor(tones(8000, 9000).narrow(1, 8000, 1000)),
                0x1p-16);
}

TEST_F(AudioFiles, TruncationAndOverloadAreWarnings) {
  for (const std::string name : {"a.wav", "a.aiff", "a.flac"}) {
    write_audio(scratch / name, tones(8000, 20000), 8000);
    const std::string bytes = read_file(scratch / name);
    EXPECT_LT(read_audio(scratch.write(name, bytes.substr(0, bytes.size() / 2))).samples.size(1),
              10000);
    EXPECT_GT(warnings.count(name + ": is truncated"), 0);
  }
  EXPECT_EQ(peak(read_audio(scratch.write("loud.wav", float_wav({0, -1.75}))).samples), 1.75);
  EXPECT_GT(warnings.count("above full scale"), 0);
}

TEST_F(AudioFiles, NanAndUnknownFormatsAreErrors) {
  EXPECT_ERROR(read_audio(scratch.write("nan.wav", float_wav({0, NAN}))), "nan.wav", "frame 1");
  EXPECT_ERROR(read_audio(scratch.write("text.wav", "not a sound at all")), "text.wav");
  EXPECT_ERROR(save_audio(scratch / "a.txt", zeros({4}), 8000), ".wav");
}

TEST(Resampler, KeepsPitchAndTimeHoweverTheInputIsCut) {
  for (const auto& [from, to] : {std::pair{44100, 16000}, {8000, 22050}}) {
    const Array input = tones(from, from / 2);
    const Array whole = resample(input, from, to);
    ASSERT_EQ(whole.size(1), to / 2);
    EXPECT_VALUES(Tensor(whole.narrow(1, 1000, 6000)),
                  Tensor(tones(to, to / 2).narrow(1, 1000, 6000)), 1e-4);

    Resampler resampler(from, to, 2);
    std::vector<Array> pieces;
    for (int64_t first = 0; first < input.size(1); first += 50) {
      pieces.push_back(resampler.process(input.narrow(1, first, 50)));
    }
    pieces.push_back(resampler.finish());
    EXPECT_VALUES(Tensor(join_frames(pieces)), Tensor(whole), 1e-6);
  }
  EXPECT_EQ(resample(tones(8000, 1), 8000, 48000).size(1), 6);
  EXPECT_ERROR(resample(tones(8000, 1), 8000, 0), "resample", "rates");
}

TEST(Channels, MixDownByTheMeanAndUpByCopying) {
  const Array three = tensor({1, 2, 6}).reshape({3, 1}).array();
  EXPECT_VALUES(Tensor(mix_channels(three, 1)).reshape({1}), tensor({3}), 1e-6);
  EXPECT_VALUES(Tensor(mix_channels(three, 2)).reshape({2}), tensor({3.5, 2}));
  EXPECT_VALUES(Tensor(mix_channels(three.narrow(0, 1, 1), 2)).reshape({2}), tensor({2, 2}));
}

}  // namespace
}  // namespace tapegrad::io
