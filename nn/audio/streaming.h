#pragma once

#include <cmath>
#include <functional>
#include <optional>
#include <vector>

#include "io/audio/audio.h"
#include "io/audio/samples.h"
#include "tapegrad/autograd/tensor.h"
#include "tapegrad/nn/audio/clip_info.h"
#include "tapegrad/nn/audio/spectra.h"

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
  /// The largest sample that `write` takes without its being clipped.
  double ceiling() const { return file_.has_headroom() ? INFINITY : 0.999 / gain_; }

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

/// Blocks of bounded size that between them keep each of `frames` once, in order. Each keeps at
/// least `contexts` times its context.
std::vector<FrameBlock> blocks(int64_t frames, int64_t hop, int64_t context, int64_t contexts = 4);

/// Makes the sound (channels, count * hop) of a block from its frames. It may depend on being given
/// a clip's blocks in order.
using Speaker = std::function<Tensor(const Tensor& frames, const FrameBlock& block)>;
/// Takes the sound of a clip piece by piece.
using SoundSink = std::function<void(const Tensor& sound)>;

/// The blocks for a network that gives two frames of Spectra for each of its own.
std::vector<FrameBlock> spectra_blocks(int64_t frames, int64_t hop, int64_t context);
Speaker spectra_speaker(std::function<nn::Spectra(const Tensor& frames)> network);

/// Sound (channels, a multiple of `ramp`), with no peak above `ceiling` and nearly the same
/// magnitudes. New phases make new peaks, and those of a loud recording would be clipped.
Tensor limited(const Tensor& sound, double ceiling, int64_t ramp);

}  // namespace tapegrad
