#pragma once

#include "tapegrad/nn/audio/clip_info.h"

namespace tapegrad::nn {

/// How a clip begins and ends, as far as its first seconds tell.
struct Attack {
  static Attack measure(const std::string& path, const ClipInfo& clip);

  /// The sample just before the sound, and so after any silence.
  int64_t onset = 0;
  /// The sample from which on it stays 70 dB below its peak.
  int64_t end = 0;
  /// Whether it is short, is loud at once and then dies away.
  bool is_one_shot = false;
};

}  // namespace tapegrad::nn
