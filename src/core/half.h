#pragma once

#include <cstdint>
#include <cstring>

#include "tapegrad/core/device.h"
#include "tapegrad/core/dtype.h"

#ifdef __CUDACC__
#include <cuda_bf16.h>
#include <cuda_fp16.h>
#endif

// The 16-bit floats only store. Arithmetic on them happens in float, and rounds to nearest even.

namespace tapegrad {

template <class To, class From>
TAPEGRAD_HD To same_bits(From from) {
  To to;
  std::memcpy(&to, &from, sizeof to);
  return to;
}

struct BFloat16 {
  static constexpr Dtype dtype = bfloat16;
  uint16_t bits;

  BFloat16() = default;
#ifdef __CUDA_ARCH__
  __device__ BFloat16(float value) : bits(__bfloat16_as_ushort(__float2bfloat16_rn(value))) {}
#else
  TAPEGRAD_HD BFloat16(float value) {
    const auto wide = same_bits<uint32_t>(value);
    const bool is_nan = (wide & 0x7FFFFFFFU) > 0x7F800000U;
    bits = is_nan ? 0x7FC0U : (wide + 0x7FFFU + ((wide >> 16U) & 1U)) >> 16U;
  }
#endif
  TAPEGRAD_HD operator float() const { return same_bits<float>(uint32_t{bits} << 16U); }
};

struct Float16 {
  static constexpr Dtype dtype = float16;
  uint16_t bits;

  Float16() = default;
#ifdef __CUDA_ARCH__
  __device__ Float16(float value) : bits(__half_as_ushort(__float2half_rn(value))) {}
  __device__ operator float() const { return __half2float(__ushort_as_half(bits)); }
#else
  TAPEGRAD_HD Float16(float value) {
    const auto wide = same_bits<uint32_t>(value);
    const uint32_t size = wide & 0x7FFFFFFFU;
    uint32_t narrow = size > 0x7F800000U ? 0x7E00U : 0x7C00U;
    if (size < 0x38800000U) {
      // Adding a half lines the subnormal's bits up at the bottom, rounded by the hardware.
      narrow = same_bits<uint32_t>(same_bits<float>(size) + 0.5F) - 0x3F000000U;
    } else if (size < 0x47800000U) {
      narrow = (size - 0x38000000U + 0xFFFU + ((size >> 13U) & 1U)) >> 13U;
    }
    bits = narrow | ((wide >> 16U) & 0x8000U);
  }
  TAPEGRAD_HD operator float() const {
    const uint32_t size = bits & 0x7FFFU;
    const uint32_t rebias = size >= 0x7C00U ? 0x70000000U : 0x38000000U;
    const float magnitude = size < 0x400U ? static_cast<float>(size) * 0x1p-24F
                                          : same_bits<float>((size << 13U) + rebias);
    return (bits & 0x8000U) != 0 ? -magnitude : magnitude;
  }
#endif
};

/// Calls `function.operator()<T>()` with the C++ type that stores `dtype`.
template <class F>
void with_type(Dtype dtype, const F& function) {
  switch (dtype) {
    case float32:
      return function.template operator()<float>();
    case float64:
      return function.template operator()<double>();
    case bfloat16:
      return function.template operator()<BFloat16>();
    case float16:
      return function.template operator()<Float16>();
    case int64:
      return function.template operator()<int64_t>();
    case uint8:
      return function.template operator()<uint8_t>();
  }
}

}  // namespace tapegrad
