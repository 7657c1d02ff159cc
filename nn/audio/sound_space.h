#pragma once

#include "nn/finite.h"
#include "nn/models/config_keys.h"
#include "tapegrad/autograd/ops.h"
#include "tapegrad/nn/audio/clip_info.h"

// What the spaces of sound share.

namespace tapegrad::nn {

/// The clip, turned down if it peaks above model_peak.
inline Tensor within_full_scale(const char* op, const Tensor& clip) {
  require_finite_result(op, clip);
  return clip / clamp(amax(abs(clip)) / model_peak, 1);
}

}  // namespace tapegrad::nn
