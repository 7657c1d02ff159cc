#pragma once

#include <algorithm>
#include <cstdint>
#include <vector>

namespace tapegrad {

/// The value that this share, which is below 1, of the values does not exceed. Of none it is 0.
template <class T>
T quantile(std::vector<T> values, double share) {
  if (values.empty()) return {};
  const auto at = values.begin() + static_cast<int64_t>(share * static_cast<double>(values.size()));
  std::ranges::nth_element(values, at);
  return *at;
}

}  // namespace tapegrad
