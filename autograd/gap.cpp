#include "autograd/gap.h"

#include <algorithm>
#include <utility>

#include "autograd/recording.h"

namespace tapegrad {

bool Gap::is_open() const {
  return cause != Cause::none && std::ranges::any_of(living_tapes(), [&](const Recording* tape) {
           return tape->id >= first_tape && tape->id <= last_tape;
         });
}

const char* Gap::explain(Cause cause) {
  switch (cause) {
    case Cause::gradient:
      return "a gradient that was not recorded; for a double backward take it from Tape::grad with "
             "{.create_graph = true}, and if it is meant as a constant, detach() it";
    case Cause::write:
      return "an in-place write whose source needs a gradient, and writes are never recorded; "
             "compute a new tensor, as cat() and where() do, or detach() the source";
    case Cause::other_thread:
      return "an op on another thread, and a tape records only its own; run the op on this thread, "
             "or make its result a constant with detach() or a NoGrad on that thread";
    default:
      return "a result of an inner tape or of another thread's, which this tape cannot pass a "
             "gradient through; detach() that value, or compute it on this tape";
  }
}

Gap new_gap(Gap::Cause cause) {
  if (const Recording* tape = active_tape()) return tape->gap(cause);
  return is_paused() ? Gap() : Gap{cause, 1, newest_tape()};
}

Gap wider(const Gap& a, const Gap& b) {
  if (b.cause == Gap::Cause::none) return a;
  return std::pair(a.is_open(), a.last_tape) <= std::pair(b.is_open(), b.last_tape) ? b : a;
}

Gap gap_of(const Tensor& x) {
  if (!x.defined()) return {};
  const Variable& self = *x.variable();
  const Gap::Cause of_base = self.base ? self.base->gap.cause : Gap::Cause::none;
  const bool may_be_written = of_base == Gap::Cause::write || of_base == Gap::Cause::gradient;
  return may_be_written ? wider(self.gap, self.base->gap) : self.gap;
}

}  // namespace tapegrad
