#pragma once

#include <vector>

#include "kernels/slots/group_norm.h"

namespace tapegrad::kernels {

/// A Normalization of one sample at a time, as (x - center) scale + offset for each channel.
class ChannelAffine {
 public:
  ChannelAffine(const Normalization& norm, int64_t channels);

  void select(int64_t sample);

  /// Normalises `pixels` dense channels-last pixels of that sample.
  void apply(const float* x, float* y, int64_t pixels) const;

  std::vector<float> center;
  std::vector<float> scale;
  std::vector<float> offset;
  std::vector<float> rstd;
  bool silu;

 private:
  const Normalization& norm_;
  int64_t sample_ = -1;
};

}  // namespace tapegrad::kernels
