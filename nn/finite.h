#pragma once

#include "core/check.h"
#include "tapegrad/autograd/ops/compare.h"

namespace tapegrad {

inline bool all_finite(const Tensor& x) {
  return !is_floating(x.dtype()) ||
         isfinite(x.detach()).sum().item() == static_cast<double>(x.numel());
}

/// A file would hide such a result as a black picture or as silence.
inline void require_finite_result(std::string_view op, const Tensor& result) {
  require(
      all_finite(result),
      "{}: the result is not finite; the model may have diverged, or an option is far too large",
      op);
}

}  // namespace tapegrad
