#pragma once

#include <cmath>
#include <type_traits>

#include "kernels/slots/elementwise.h"

#define TAPEGRAD_INLINE [[gnu::always_inline]] inline TAPEGRAD_HD

/// The elementwise functions on float and double.
namespace tapegrad::kernels::scalar {

using std::abs, std::atan2, std::ceil, std::cos, std::erf, std::exp, std::expm1, std::floor,
    std::log, std::log1p, std::pow, std::rint, std::sin, std::sqrt, std::tanh;

template <class V>
TAPEGRAD_INLINE V select(bool condition, V yes, V no) {
  return condition ? yes : no;
}

template <class V>
TAPEGRAD_INLINE V sigmoid(V x) {
#ifdef __CUDA_ARCH__
  // Five instructions in the place of twenty, and within a few units in the last place.
  if constexpr (std::is_same_v<V, float>) return __fdividef(1, 1 + __expf(-x));
#endif
  return 1 / (1 + exp(-x));
}

template <class V>
TAPEGRAD_INLINE V rough_erf(V x) {
  return erf(x);
}

template <class V>
TAPEGRAD_INLINE V bell(V x) {
  return exp(-x * x);
}

#include "kernels/functions.inc"

}  // namespace tapegrad::kernels::scalar
