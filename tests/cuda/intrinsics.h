#pragma once

// What nvcc declares by itself, for clang-tidy.

#include <cuda_bf16.h>
#include <cuda_fp16.h>
#include <cuda_runtime.h>
#include <device_launch_parameters.h>

#undef __launch_bounds__
#define __launch_bounds__(threads)  // NOLINT(readability-identifier-naming)

// NOLINTBEGIN(readability-identifier-naming)
void __syncthreads();
unsigned __shfl_sync(unsigned mask, unsigned value, int lane);
float __shfl_xor_sync(unsigned mask, float value, int gap);
unsigned __umulhi(unsigned a, unsigned b);
uint4 __ldca(const uint4* at);
void __stwb(uint4* at, uint4 value);
float __fdividef(float a, float b);
void sincospif(float half_turns, float* sine, float* cosine);
// NOLINTEND(readability-identifier-naming)
