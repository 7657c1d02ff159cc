#pragma once

#include <sndfile.h>

#include <cstdint>
#include <memory>
#include <mutex>

namespace tapegrad::io {

/// Audio passes through libsndfile in blocks. Its Vorbis encoder puts each one on the stack.
inline constexpr int64_t audio_block_frames = 4096;

struct CloseSoundFile {
  void operator()(SNDFILE* file) const { sf_close(file); }
};
using SoundFile = std::unique_ptr<SNDFILE, CloseSoundFile>;

/// libsndfile keeps the reason for a failed open in a global.
inline std::mutex sound_file_mutex;

}  // namespace tapegrad::io
