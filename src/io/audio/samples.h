#pragma once

#include <cstdint>
#include <memory>
#include <string_view>
#include <vector>

#include "tapegrad/core/array.h"

// Conversions of the samples of io/audio.h.

namespace tapegrad::io {

/// Fails unless these are samples, with `channels` channels if that is set. They may be strided.
void check_samples(std::string_view what, const Array& samples, int64_t channels = 0);

/// The largest absolute sample.
float peak(const Array& samples);

/// Finds the channels that are in opposite phase to an earlier one, as a miswired cable leaves
/// them.
class Polarity {
 public:
  /// Takes in the next piece of a clip.
  Polarity& add(const Array& samples);
  /// A bit for each of the first 64 channels.
  uint64_t inverted() const;

 private:
  /// Of each channel with those before it, and lastly with itself.
  std::vector<std::vector<double>> products_;
};

/// Mono is the mean of all channels, and is copied to make more. Otherwise channel c of the result
/// is the mean of channels c, c + channels and so on, or a repeat if there are too few. Those that
/// would cancel it, by Polarity's `inverted`, are turned over first.
Array mix_channels(const Array& samples, int64_t channels, uint64_t inverted = 0);

/// Pieces of a clip, end to end. There must be at least one.
Array join_frames(const std::vector<Array>& pieces);

/// Converts the rate of a stream, with no delay and no seams. The pieces that it returns add up
/// to resampled_frames of those that it was given.
class Resampler {
 public:
  Resampler(int from_rate, int to_rate, int64_t channels);
  Resampler(const Resampler&) = delete;
  Resampler& operator=(const Resampler&) = delete;
  ~Resampler();

  /// What is ready after these samples, which may be no frames at all.
  Array process(const Array& samples);
  /// The rest, once the input has ended.
  Array finish();

 private:
  struct State;
  std::unique_ptr<State> state_;
};

/// frames * to_rate / from_rate, rounded to the nearest.
int64_t resampled_frames(int64_t frames, int from_rate, int to_rate);

/// A whole clip at another rate, or `samples` itself if the rates are equal.
Array resample(const Array& samples, int from_rate, int to_rate);

}  // namespace tapegrad::io
