#pragma once

#include <string>

#include "tapegrad/core/array.h"
#include "tapegrad/core/sample_format.h"

// The .tokens format, whose layout is in docs/audio.md.

namespace tapegrad::io {

struct PackedTokens {
  /// int64 (channels, codebooks, frames), none of them negative.
  Array tokens = {};
  int sample_rate = 0;
  int64_t samples = 0;
  double peak = 0;
  SampleFormat format = SampleFormat::int16;
  /// Eight hexadecimal digits, or none.
  std::string codec = {};
};

/// Whether the file starts as one of these does.
bool holds_packed_tokens(const std::string& path);

PackedTokens read_packed_tokens(const std::string& path);
void write_packed_tokens(const std::string& path, const PackedTokens& packed);

}  // namespace tapegrad::io
