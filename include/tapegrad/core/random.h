#pragma once

#include <array>
#include <cstdint>

#include "tapegrad/core/device.h"

namespace tapegrad {

/// The key of one draw. Its values are a pure function of an element's index (Philox 4x32-10), so
/// they do not depend on threads, memory order or device.
struct Draw {
  uint64_t seed = 0;
  uint64_t step = 0;
  uint64_t number = 0;
  /// Where this part of a batch starts within the whole.
  int64_t first_sample = 0;

  /// How far a source has moved since a graph captured its draws.
  struct Progress {
    uint64_t steps = 0;
    uint64_t numbers = 0;
  };
  /// In a captured graph, where that stands in the GPU's memory. The random kernels add it.
  const Progress* progress = nullptr;

  TAPEGRAD_HD std::array<uint32_t, 4> block(uint64_t index) const {
    std::array<uint32_t, 4> c = {low(index), high(index) ^ (high(number) << 16U), low(number),
                                 low(step)};
    uint32_t key0 = low(seed);
    uint32_t key1 = high(seed) ^ high(step);
    for (int round = 0; round < 10; ++round) {
      const uint64_t a = uint64_t{0xD2511F53} * c[0];
      const uint64_t b = uint64_t{0xCD9E8D57} * c[2];
      c = {high(b) ^ c[1] ^ key0, low(b), high(a) ^ c[3] ^ key1, low(a)};
      key0 += 0x9E3779B9;
      key1 += 0xBB67AE85;
    }
    return c;
  }

  TAPEGRAD_HD uint64_t bits(uint64_t index) const {
    const auto words = block(index);
    return (uint64_t{words[1]} << 32U) | words[0];
  }

  /// In [0, 1).
  TAPEGRAD_HD double uniform(uint64_t index) const {
    return static_cast<double>(bits(index) >> 11U) * 0x1p-53;
  }

  /// In [0, limit).
  TAPEGRAD_HD int64_t below(int64_t limit, uint64_t index) const {
    return static_cast<int64_t>(bits(index) % static_cast<uint64_t>(limit));
  }

 private:
  TAPEGRAD_HD static uint32_t low(uint64_t x) { return static_cast<uint32_t>(x); }
  TAPEGRAD_HD static uint32_t high(uint64_t x) { return static_cast<uint32_t>(x >> 32U); }
};

/// A source of draws. It is a plain value: a copy repeats what the original would draw.
class Random {
 public:
  explicit Random(uint64_t seed = 0) : next_{.seed = seed} {}
  /// Goes on from where another source's peek() was.
  explicit Random(const Draw& next) : next_(next) {}

  /// Starts the draws of `step` afresh, for the part of its batch that begins at `first_sample`.
  void seek(uint64_t step, int64_t first_sample = 0) {
    next_ = {.seed = next_.seed, .step = step, .first_sample = first_sample};
  }

  Draw next();
  /// The next draw, without taking it.
  const Draw& peek() const { return next_; }

  uint64_t seed() const { return next_.seed; }

 private:
  Draw next_;
};

/// The calling thread's source, used by every draw that is given none. The main thread's starts
/// from seed 0. The others' seeds follow from its seed and from the order in which they first draw.
Random& default_random();

/// Restarts the calling thread's source from `seed`.
void manual_seed(uint64_t seed);

}  // namespace tapegrad
