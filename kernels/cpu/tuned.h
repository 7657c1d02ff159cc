// What a file of vector code includes, after naming itself in HWY_TARGET_INCLUDE. Highway then
// compiles that file once for each instruction set, which is why this header has no guard.

#include <algorithm>
#include <array>
#include <cmath>
#include <cstring>
#include <limits>
#include <vector>

#include "core/arithmetic.h"
#include "core/parallel.h"
#include "kernels/cpu/targets.h"
#include "kernels/kernel.h"

#include <hwy/foreach_target.h>  // Must come before highway.h.

#include <hwy/highway.h>

#ifndef TAPEGRAD_TUNED
/// Fills slots::name with the function `name` of the best instruction set, for a first argument of
/// this dtype.
#define TAPEGRAD_TUNED_FOR(type, name)                                                \
  HWY_EXPORT(name);                                                                   \
  const bool name##_filled =                                                          \
      slots::name.set_tuned(cpu, [](const Array& first, const auto&... rest) {        \
        return first.dtype() == (type) && HWY_DYNAMIC_DISPATCH(name)(first, rest...); \
      })
#define TAPEGRAD_TUNED(name) TAPEGRAD_TUNED_FOR(float32, name)

/// For a lambda whose vectors must stay in registers. A sanitizer keeps them in memory anyway, and
/// takes many minutes to instrument each inlined copy.
#if defined(__SANITIZE_ADDRESS__) || defined(__SANITIZE_THREAD__)
#define TAPEGRAD_INLINED
#else
#define TAPEGRAD_INLINED __attribute__((always_inline))
#endif
#define TAPEGRAD_INLINE TAPEGRAD_INLINED inline
#endif
