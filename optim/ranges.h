#pragma once

#include <cmath>

#include "core/check.h"

namespace tapegrad::optim {

inline void require_at_least(std::string_view op, std::string_view name, double value,
                             double least) {
  require(value >= least && std::isfinite(value), "{}: {} must be at least {}, but is {}", op, name,
          least, value);
}

inline void require_fraction(std::string_view op, std::string_view name, double value) {
  require(value >= 0 && value < 1, "{}: {} must be at least 0 and below 1, but is {}", op, name,
          value);
}

}  // namespace tapegrad::optim
