#pragma once

#include "tapegrad/autograd/ops/factories.h"

// How two sounds (samples), each with a peak of about 1, are alike.

namespace tapegrad::train {

/// The sum of a[t] b[t + lag], for `count` lags from `first` on.
Tensor correlation(const Tensor& a, const Tensor& b, int64_t first, int64_t count);

/// With all bins of each frame at one level. A held note matches itself at every period, but its
/// faint partials and noises do not.
Tensor flattened(const Tensor& sound, int64_t frame = 2048);

/// The place of the largest absolute value.
int64_t loudest(const Tensor& x);
/// How many times larger that is than any which lies over `reach` away.
double prominence(const Tensor& x, int64_t reach);
/// Of the peaks that have this share of the largest, the one that is nearest to `wanted`.
int64_t nearest_peak(const Tensor& x, int64_t wanted, double share);

/// What a device does, as far as pieces of its sound show that are within some samples of each
/// other.
class Response {
 public:
  void add(const Tensor& dry, const Tensor& wet);

  /// 1 where the phases of the two keep a fixed difference, and 0 for unrelated sounds.
  double coherence() const;
  /// The impulse response of its linear part, with the lag 0 in the middle.
  Tensor impulse() const;
  /// How much the level of each band varies in the wet sound, as a multiple of the dry. A filter
  /// leaves that as it is, and distortion lessens it.
  double expansion() const;

 private:
  /// Both sounds' spectra (2, bins, frames, 2).
  std::vector<Tensor> spectra_;
};

}  // namespace tapegrad::train
