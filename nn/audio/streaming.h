#pragma once

#include <optional>
#include <vector>

#include "io/audio/audio.h"
#include "io/audio/samples.h"
#include "tapegrad/autograd/tensor.h"
#include "tapegrad/nn/audio/clip_info.h"

// Clips of any length go to and from a model piece by piece, as float32 (channels, samples).

namespace tapegrad {

/// Reads a file as a model hears it: at `rate`, scaled to model_peak, and silent past its end.
class ClipReader {
 public:
  ClipReader(const std::string& path, const ClipInfo& clip, int rate);

  /// Samples [first, first + count). Neighbouring pieces fit together. Pieces that move forward,
  /// even if they overlap, decode each part of the file once.
  Array read(int64_t first, int64_t count);
  /// The same, mixed to this many channels.
  Array read(int64_t first, int64_t count, int64_t channels) {
    return io::mix_channels(read(first, count), channels, clip_.inverted);
  }

 private:
  /// Makes `window_` hold frames [begin, end) of the file, as far as there are any.
  void move_window(int64_t begin, int64_t end);

  io::AudioReader file_;
  ClipInfo clip_;
  int rate_;
  Array window_;
  int64_t window_begin_ = 0;
};

/// Writes what a model says at `rate` with the rate, length, level and depth of `clip`.
class ClipWriter {
 public:
  ClipWriter(const std::string& path, const ClipInfo& clip, int rate);

  void write(const Tensor& piece);
  void commit();

 private:
  void append(const Array& samples);

  io::AudioWriter file_;
  std::optional<io::Resampler> resampler_;
  int64_t channels_;
  int64_t missing_;
  double gain_;
};

/// Frames [first, first + count) go through a model together. Of these it keeps `kept`, after the
/// first `lead`; the others are context.
struct FrameBlock {
  int64_t first = 0;
  int64_t count = 0;
  int64_t lead = 0;
  int64_t kept = 0;
};

/// Blocks of bounded size that between them keep each of `frames` once, in order.
std::vector<FrameBlock> blocks(int64_t frames, int64_t hop, int64_t context);

}  // namespace tapegrad
