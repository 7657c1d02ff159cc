#pragma once

#include <cstdint>

#include "tapegrad/autograd/tensor.h"

namespace tapegrad {

/// Marks a value that depends on a tensor that needs a gradient, in a way that the tapes that were
/// open could not record. It can be used like any other, but their backwards refuse to reach it.
struct Gap {
  enum class Cause : uint8_t { none, gradient, write, other_thread, other_tape };

  Cause cause = Cause::none;
  /// The numbers of those tapes. To a later one, the value is a constant.
  uint64_t first_tape = 0;
  uint64_t last_tape = 0;

  /// Whether one of those tapes lives on this thread.
  bool is_open() const;
  /// What such a value is and the way out, for an error.
  static const char* explain(Cause cause);
};

/// The gap that something leaves which this thread does now without recording it. NoGrad asks for
/// constants, and leaves none.
Gap new_gap(Gap::Cause cause);

/// The one that matters more: the open one, or else the one that stays open longer.
Gap wider(const Gap& a, const Gap& b);

/// The gap behind x, or behind what was written to the tensor that it is a view of.
Gap gap_of(const Tensor& x);

}  // namespace tapegrad
