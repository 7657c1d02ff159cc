#pragma once

#include <utility>

#include "tapegrad/core/random.h"

namespace tapegrad {

/// Restarts default_random() from a seed while it lives, and then gives the caller's back.
class BorrowedRandom {
 public:
  explicit BorrowedRandom(uint64_t seed = 0)
      : own_(std::exchange(default_random(), Random(seed))) {}
  BorrowedRandom(const BorrowedRandom&) = delete;
  BorrowedRandom& operator=(const BorrowedRandom&) = delete;
  ~BorrowedRandom() { default_random() = own_; }

 private:
  Random own_;
};

}  // namespace tapegrad
