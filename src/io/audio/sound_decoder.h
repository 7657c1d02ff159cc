#pragma once

#include <cstdint>
#include <memory>
#include <string>

#include "tapegrad/core/sample_format.h"

namespace tapegrad::io {

class InputFile;

/// One library's reading of a clip, for AudioReader. It reports a failure as a std::exception.
class SoundDecoder {
 public:
  SoundDecoder() = default;
  SoundDecoder(const SoundDecoder&) = delete;
  SoundDecoder& operator=(const SoundDecoder&) = delete;
  virtual ~SoundDecoder() = default;

  /// Writes up to `frames` interleaved frames, and returns how many. Only the end gives none.
  virtual int64_t read(float* to, int64_t frames) = 0;
  /// Called only if `can_seek`. Returns whether it got there.
  virtual bool seek(int64_t /*frame*/) { return false; }

  int sample_rate = 0;
  int64_t channels = 0;
  SampleFormat sample_format = SampleFormat::int16;
  std::string format;
  bool can_seek = false;
  bool truncated = false;
};

/// Nothing, if libsndfile does not know the format or would stop before the end.
std::unique_ptr<SoundDecoder> open_with_sndfile(const std::string& path, const InputFile& file);

/// Whether this is a WAV with more sound than its header says, as a pipe or a crash leaves it.
bool understates_length(const InputFile& file);

/// In libtapegrad_ffmpeg.so. The caller owns the result, and keeps the file open meanwhile.
extern "C" SoundDecoder* tapegrad_open_with_ffmpeg(int descriptor, int64_t bytes,
                                                   bool ignore_length);

}  // namespace tapegrad::io
