// Sound as phones, browsers and pipes leave it. The ffmpeg program makes the files.

#include <gtest/gtest.h>

#include <cstdlib>

#include "core/check.h"
#include "io/arrays/raw_array.h"
#include "io/audio/audio.h"
#include "io/file.h"
#include "support/errors.h"
#include "support/scratch.h"
#include "support/values.h"
#include "support/warnings.h"
#include "tapegrad/autograd/media.h"
#include "tapegrad/autograd/ops.h"

namespace tapegrad::io {
namespace {

class SoundFormats : public testing::Test {
 protected:
  static constexpr int64_t frames = 96'000;

  SoundFormats() { save_audio(scratch / "source.wav", source, 48000, SampleFormat::int24); }

  /// `how` is ffmpeg's options, up to the output's name.
  std::string make(const std::string& name, const std::string& how = "") const {
    const std::string command =
        text("cd '{}' && ffmpeg -nostdin -v error -i source.wav {} {}", scratch.path(), how, name);
    EXPECT_EQ(std::system(command.c_str()), 0) << command;
    return scratch / name;
  }

  /// A lossy format may add `padding` frames.
  void expect_whole(const std::string& path, int64_t padding = 0, int64_t expected = frames) const {
    SCOPED_TRACE(path);
    const Tensor heard = load_audio(path).samples;
    EXPECT_GE(heard.size(1), expected);
    EXPECT_LE(heard.size(1), expected + padding);
    EXPECT_NEAR(sqrt(mean(heard * heard)).item(), 0.5 / std::sqrt(2), 0.02);
    EXPECT_LT(amax(abs(heard)).item(), 0.8);
    EXPECT_EQ(warnings.count(), 0);
  }

  test::Scratch scratch;
  test::Warnings warnings;
  /// It rises in pitch, so that a shift shows.
  Tensor source = 0.5 * sin(linspace(1, 2, frames) * linspace(0, 3000, frames)).unsqueeze(0);
};

TEST_F(SoundFormats, PhoneAndBrowserRecordingsStartOnTime) {
  for (const std::string name : {"a.m4a", "a.webm"}) {
    expect_whole(make(name), 1024);
    const Tensor heard = load_audio(scratch / name).samples.narrow(1, 0, frames);
    EXPECT_LT(mean(abs(heard - source)).item(), 0.01) << name;
  }
  expect_whole(make("a.aac"), 2048);
  expect_whole(make("film.mp4", "-f lavfi -i color=d=3:s=16x16 -c:v mpeg4"), 1024);
  EXPECT_ERROR(load_audio(make("mute.mp4", "-f lavfi -i color=d=1:s=16x16 -c:v mpeg4 -an")),
               "mute.mp4", "no sound");
}

TEST_F(SoundFormats, KeepEveryBitIfTheyAreLossless) {
  const std::string path = make("a.m4a", "-c:a alac");
  EXPECT_EQ(AudioReader(path).sample_format(), SampleFormat::int24);
  EXPECT_VALUES(load_audio(path).samples, source, 0x1p-24);
}

TEST_F(SoundFormats, WhatWasWrittenToAPipeIsWhole) {
  for (const std::string format : {"wav", "aiff", "flac", "caf", "webm"}) {
    expect_whole(make("a." + format, text("-f {} - | cat >", format)));
  }
  expect_whole(make("long.wav", "-rf64 always -f wav - | cat >"));
}

TEST_F(SoundFormats, AWavGoesOnPastTheLengthInItsHeaderButNotIntoItsTags) {
  save_audio(scratch / "a.wav", source, 48000);
  const std::string bytes = read_file(scratch / "a.wav");
  for (const int size : {0, 2000}) {
    expect_whole(scratch.write("b.wav", std::string(bytes)
                                            .replace(4, 4, to_bytes(36 + size, 4))
                                            .replace(40, 4, to_bytes(size, 4))));
  }
  expect_whole(scratch.write("c.wav", bytes + "id3 " + to_bytes(9000, 4) + std::string(9000, 'x')));
}

TEST_F(SoundFormats, AnMp3OfVaryingRateNeedsNoLength) {
  manual_seed(0);
  save_audio(scratch / "source.wav", cat({rand({1, 9000}) - 0.5, 0.01 * source}, 1), 48000);
  const int64_t length = load_audio(make("a.mp3", "-q:a 2 -write_xing 0")).samples.size(1);
  EXPECT_NEAR(length, 9000 + frames + 1152, 1152);
  EXPECT_EQ(warnings.count(), 0);
}

TEST_F(SoundFormats, FilesThatWereJoinedAreReadToTheEnd) {
  for (const std::string ending : {".mp3", ".ogg", ".opus"}) {
    // At a fixed rate, the MP3 encoder turns the sound down.
    const char* how = ending == ".mp3" ? "-q:a 2" : "";
    const std::string both =
        read_file(make("a" + ending, how)) + read_file(make("b" + ending, how));
    expect_whole(scratch.write("both" + ending, both), 3000, 2 * frames);
  }
}

TEST_F(SoundFormats, SeekingGivesWhatReadingDoesWhereTheFormatCannotSeek) {
  for (const std::string& path : {make("a.m4a"), make("a.wav", "-ar 8000 -c:a libgsm_ms")}) {
    const Array whole = read_audio(path).samples;
    AudioReader reader(path);
    for (const int64_t first : {9001, 777}) {
      reader.seek(first);
      EXPECT_VALUES(Tensor(reader.read(500)), Tensor(whole.narrow(1, first, 500)));
    }
  }
}

TEST_F(SoundFormats, ATruncatedFileIsReportedByName) {
  const auto cut = [&](const std::string& name, const std::string& how) {
    const std::string bytes = read_file(make(name, how));
    return scratch.write(name, bytes.substr(0, (bytes.size() * 7 / 10) + 1));
  };
  for (const auto& [name, how] : {std::pair{"a.m4a", "-movflags faststart"},
                                  {"a.aac", ""},
                                  {"a.ac3", ""},
                                  {"a.mp2", ""},
                                  {"a.webm", ""},
                                  {"live.webm", "-f webm - | cat >"},
                                  {"a.mp3", ""},
                                  {"bare.mp3", "-write_xing 0"},
                                  {"a.opus", ""},
                                  {"a.caf", ""},
                                  {"live.flac", "-f flac - | cat >"}}) {
    EXPECT_LT(load_audio(cut(name, how)).samples.size(1), frames);
    EXPECT_EQ(warnings.count(text("/{}: is truncated", name)), 1) << name;
  }
  EXPECT_ERROR(load_audio(cut("no-index.m4a", "")), "no-index.m4a", "cut short");
}

TEST_F(SoundFormats, APlaylistCannotNameAnotherFile) {
  const std::string other = make("other.aac");
  for (const std::string& list :
       {"ffconcat version 1.0\nfile '" + other + "'\n",
        "#EXTM3U\n#EXT-X-TARGETDURATION:2\n#EXTINF:2,\n" + other + "\n#EXT-X-ENDLIST\n"}) {
    EXPECT_ERROR(load_audio(scratch.write("list.m4a", list)), "list.m4a", "not readable audio");
  }
}

}  // namespace
}  // namespace tapegrad::io
