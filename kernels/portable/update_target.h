#pragma once

#include "kernels/portable/functions.h"
#include "kernels/portable/rows.h"
#include "kernels/update.h"

namespace tapegrad::kernels {

namespace scalar {
#include "kernels/update.inc"
}  // namespace scalar

/// The arrays of a ParameterUpdate as a kernel sees them.
template <class T>
struct UpdateTarget {
  explicit UpdateTarget(const ParameterUpdate& update)
      : weight(update.weight.data<T>()),
        gradient(data_or_null<T>(update.gradient)),
        first(data_or_null<T>(update.first_moment)),
        second(data_or_null<T>(update.second_moment)),
        average(data_or_null<T>(update.average)) {}

  TAPEGRAD_HD void update(int64_t i, const UpdateFactors<T>& factors) const {
    if (gradient != nullptr) {
      const scalar::Updated<T> next = scalar::updated<T>(
          {weight[i], first != nullptr ? first[i] : 0, second != nullptr ? second[i] : 0},
          gradient[i], factors, second != nullptr);
      weight[i] = next.weight;
      if (first != nullptr) first[i] = next.first;
      if (second != nullptr) second[i] = next.second;
    }
    if (average != nullptr) average[i] = scalar::averaged(average[i], weight[i], factors);
  }

  T* weight;
  const T* gradient;
  T* first;
  T* second;
  T* average;
};

}  // namespace tapegrad::kernels
