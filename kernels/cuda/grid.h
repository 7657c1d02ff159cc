#pragma once

// A program is what one block of threads does: a struct with `threads`, and an operator() that
// takes the block's number. It is copied to the GPU byte by byte, so it holds pointers, not Arrays.

#include <array>
#include <bit>
#include <span>

#include "core/check.h"
#include "core/half.h"
#include "kernels/cuda/job.h"

#define TAPEGRAD_DEVICE [[gnu::always_inline]] inline __device__

namespace tapegrad::kernels::gpu {

inline constexpr int warp_size = 32;
inline constexpr unsigned whole_warp = ~0U;

/// A block's shared memory for `Count` values, which start out undefined.
template <class Value, int Count>
TAPEGRAD_DEVICE Value* shared_values() {
  static __shared__ __align__(16) std::byte memory[Count * sizeof(Value)];
  return reinterpret_cast<Value*>(memory);
}

// __grid_constant__ lets a program index its own arrays without a copy in local memory.
template <class Program>
__global__ void __launch_bounds__(Program::threads)
    run_alone(const __grid_constant__ Program program) {
  program(blockIdx.x);
}

template <class Program>
__global__ void __launch_bounds__(Program::threads)
    run_jointly(const Share* __restrict__ shares, const Program* __restrict__ programs) {
  // All of the block's programs are fetched at once. Field by field, each would miss the cache.
  const Share share = shares[blockIdx.x];
  static __shared__ __align__(16) uint64_t chain[most_chain_bytes / 8];
  static_assert(sizeof(Program) % 8 == 0 && sizeof(Program) <= most_chain_bytes);
  const auto* words = reinterpret_cast<const uint64_t*>(programs + share.first_program);
  for (uint32_t i = threadIdx.x; i < share.count * sizeof(Program) / 8; i += Program::threads)
    chain[i] = words[i];
  for (uint32_t i = 0; i < share.count; ++i) {
    __syncthreads();
    reinterpret_cast<const Program*>(chain)[i](share.block);
  }
}

/// Such a program is compiled a second time, so that a graph can give several of them one launch.
/// That pays for those that a step has many of.
template <class Program>
concept Joinable = Program::is_joinable;

template <class Program>
void launch(int64_t blocks, const Program& program) {
  static_assert(sizeof program <= 4096, "a kernel captures too much");
  if (blocks == 0) return;
  require(blocks <= INT32_MAX, "cuda: {} blocks are too many for one kernel", blocks);
  const std::span bytes = std::as_bytes(std::span(&program, 1));
  Job job = {.kernel = reinterpret_cast<const void*>(run_alone<Program>),
             .blocks = blocks,
             .threads = Program::threads,
             .program = {bytes.begin(), bytes.end()}};
  if constexpr (Joinable<Program>) {
    job.joint_kernel = reinterpret_cast<const void*>(run_jointly<Program>);
  }
  submit(std::move(job));
}

/// The value of the warp's thread number `lane`. All 32 must call this.
template <class Value>
TAPEGRAD_DEVICE Value from_lane(const Value& value, unsigned lane) {
  auto words = same_bits<std::array<uint32_t, sizeof(Value) / 4>>(value);
  for (uint32_t& word : words) word = __shfl_sync(whole_warp, word, static_cast<int>(lane));
  return same_bits<Value>(words);
}

/// Gives each of `Lanes` neighbouring threads their sum.
template <int Lanes = warp_size>
TAPEGRAD_DEVICE float warp_sum(float value) {
  for (int gap = Lanes / 2; gap > 0; gap /= 2) value += __shfl_xor_sync(whole_warp, value, gap);
  return value;
}

}  // namespace tapegrad::kernels::gpu
