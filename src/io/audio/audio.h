#pragma once

#include <cstdint>
#include <memory>
#include <string>

#include "tapegrad/core/array.h"
#include "tapegrad/core/sample_format.h"

// Samples are float32 (channels, frames), with full scale at 1.

namespace tapegrad::io {

inline constexpr int max_sample_rate = 768'000;

/// Streams a clip to its real end, whatever length its header gives. One thread at a time.
class AudioReader {
 public:
  explicit AudioReader(const std::string& path);
  AudioReader(AudioReader&&) noexcept;
  AudioReader& operator=(AudioReader&&) noexcept;
  ~AudioReader();

  int sample_rate() const;
  int64_t channels() const;
  SampleFormat sample_format() const;
  /// As in "FLAC, Signed 16 bit PCM".
  std::string format() const;
  /// Whether the file is known by now to hold less than its header promises. The reader itself
  /// never warns, since a data set opens a file many times.
  bool truncated() const;

  /// Whether seek is quick. If not, it decodes its way there, and from the start to go back.
  bool can_seek() const;
  void seek(int64_t frame);
  /// The next `count` frames, or those that are left. Nothing is clipped; a sample that is not
  /// finite is an error.
  Array read(int64_t count);

 private:
  struct File;
  std::unique_ptr<File> file_;
};

/// Streams to a .wav, .flac, .aiff, .ogg or .mp3, in the nearest sample format that it has.
/// Integers are clipped at full scale. A sample that is not finite is an error. Nothing reaches
/// `path` before commit.
class AudioWriter {
 public:
  AudioWriter(const std::string& path, int sample_rate, int64_t channels,
              SampleFormat sample_format = SampleFormat::int16);
  AudioWriter(const AudioWriter&) = delete;
  AudioWriter& operator=(const AudioWriter&) = delete;
  ~AudioWriter();

  /// Whether samples above full scale stay as they are.
  bool has_headroom() const;

  void write(const Array& samples);
  void commit();

 private:
  struct File;
  std::unique_ptr<File> file_;
};

struct Audio {
  Array samples = {};
  int sample_rate = 0;
};

/// A whole file. It warns if the file is truncated or goes beyond full scale.
Audio read_audio(const std::string& path);
/// It warns if samples are clipped.
void write_audio(const std::string& path, const Array& samples, int sample_rate,
                 SampleFormat sample_format = SampleFormat::int16);

/// Whether AudioWriter takes such a name.
bool is_writable_audio(const std::string& path);

}  // namespace tapegrad::io
