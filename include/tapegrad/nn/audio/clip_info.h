#pragma once

#include <cstdint>
#include <string>

#include "tapegrad/core/sample_format.h"

namespace tapegrad {

/// Audio models hear every clip scaled to this peak, and their results are scaled back.
inline constexpr double model_peak = 0.95;

/// What restores a clip's rate, length, level and depth after it has been through a model.
struct ClipInfo {
  int sample_rate = 0;
  int64_t channels = 0;
  /// Of each channel.
  int64_t samples = 0;
  /// The largest absolute sample.
  double peak = 0;
  SampleFormat format = SampleFormat::int16;
  /// A bit for each channel that is in opposite phase to an earlier one.
  uint64_t inverted = 0;
  /// Whether a piece can be read without decoding all that comes before it.
  bool can_seek = true;
  /// Of the samples, so a copy in another lossless format has the same. It is not for storing.
  uint64_t hash = 0;

  /// Decodes a whole file, in little memory. It warns if the file is truncated.
  static ClipInfo measure(const std::string& path);

  /// The length at another rate.
  int64_t samples_at(int rate) const;
  /// What brings the clip to model_peak. It is 0 for silence.
  double gain() const { return peak > 1e-20 ? model_peak / peak : 0; }
};

}  // namespace tapegrad
