#pragma once

#include "core/check.h"
#include "nn/finite.h"
#include "tapegrad/autograd/ops.h"
#include "tapegrad/io/json.h"
#include "tapegrad/nn/audio/clip_info.h"

// What the spaces of sound share.

namespace tapegrad::nn {

inline int64_t bounded(const Json& config, const char* key, int64_t least, int64_t most) {
  const auto value = config.get<int64_t>(key);
  if (value < least || value > most) config[key].reject(text("from {} to {}", least, most));
  return value;
}

/// The clip, turned down if it peaks above model_peak.
inline Tensor within_full_scale(const char* op, const Tensor& clip) {
  require_finite_result(op, clip);
  return clip / clamp(amax(abs(clip)) / model_peak, 1);
}

}  // namespace tapegrad::nn
