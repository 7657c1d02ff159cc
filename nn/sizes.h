#pragma once

#include "core/check.h"

namespace tapegrad::nn {

/// A constructor's argument that counts something, once it is known to be at least 1.
inline int64_t positive(std::string_view layer, std::string_view name, int64_t count) {
  constexpr int64_t most = int64_t{1} << 31;
  require(count > 0 && count <= most, "{}: {} must be from 1 to {}, but is {}", layer, name, most,
          count);
  return count;
}

inline void require_groups(std::string_view layer, int64_t channels, int64_t groups) {
  require(channels % positive(layer, "groups", groups) == 0,
          "{}: {} channels do not divide into {} groups", layer, channels, groups);
}

inline double probability(std::string_view layer, std::string_view name, double p) {
  require(p >= 0 && p <= 1, "{}: {} must be from 0 to 1, but is {}", layer, name, p);
  return p;
}

}  // namespace tapegrad::nn
