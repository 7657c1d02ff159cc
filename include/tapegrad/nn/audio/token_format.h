#pragma once

#include <cstdint>

namespace tapegrad {

/// What a codec makes of one channel: for each `hop` samples, a token from each codebook.
struct TokenFormat {
  int64_t sample_rate = 0;
  int64_t hop = 0;
  int64_t codebooks = 0;
  int64_t codebook_size = 0;

  /// Bits per second.
  double bit_rate() const;
  /// As many codebooks as stay within a bit rate. It is an error if none does.
  int64_t codebooks_within(int64_t bit_rate) const;
};

}  // namespace tapegrad
