#pragma once

// The only code that needs nvcc: three ways to run a functor on a grid of threads. The host tests
// put loops in the place of this file.

#include <cub/block/block_scan.cuh>
#include <cub/warp/warp_reduce.cuh>

#include "kernels/cuda/runtime.h"
#include "kernels/cuda/tiling.h"

namespace tapegrad::kernels::gpu {

inline constexpr int threads_block_size = 256;

// __grid_constant__ lets a functor index its own arrays without a copy in local memory.

template <class Visit>
__global__ void __launch_bounds__(threads_block_size)
    threads_kernel(int64_t count, const __grid_constant__ Visit visit) {
  const int64_t i = (int64_t{blockIdx.x} * threads_block_size) + threadIdx.x;
  if (i < count) visit(i);
}

template <class Value, class Program>
__global__ void __launch_bounds__(block_size) tree_kernel(const __grid_constant__ Program program) {
  using Reduce = cub::WarpReduce<Value>;
  __shared__ typename Reduce::TempStorage warps[block_size / warp_size];
  __shared__ cub::Uninitialized<Value[block_size]> memory;
  Value* shared = memory.Alias();
  const auto thread = static_cast<int>(threadIdx.x);
  const int segment = program.tiling.segment();
  shared[thread] = program.load(blockIdx.x, thread);
  for (int step = program.tiling.lanes / 2; step >= segment; step /= 2) {
    __syncthreads();
    program.join(thread, step, shared);
  }
  Value result = shared[thread];
  if (segment > 1) {
    result = Reduce(warps[thread / warp_size])
                 .HeadSegmentedReduce(result, thread % segment == 0, program.combine);
  }
  program.store(blockIdx.x, thread, result);
}

template <class Value, class Program>
__global__ void __launch_bounds__(block_size) scan_kernel(const __grid_constant__ Program program) {
  using Scan = cub::BlockScan<Value, block_size, cub::BLOCK_SCAN_WARP_SCANS>;
  __shared__ typename Scan::TempStorage memory;
  const auto thread = static_cast<int>(threadIdx.x);
  Value sum = program.load(blockIdx.x, thread);
  Scan(memory).InclusiveSum(sum, sum);
  program.store(blockIdx.x, thread, sum);
}

template <class... Parameters, class... Arguments>
void launch(void (*kernel)(Parameters...), int64_t blocks, int threads,
            const Arguments&... arguments) {
  static_assert((sizeof(Parameters) + ...) <= 4096, "a kernel captures too much");
  if (blocks == 0) return;
  require(blocks <= INT32_MAX, "cuda: {} blocks are too many for one kernel", blocks);
  kernel<<<static_cast<unsigned>(blocks), threads, 0, stream()>>>(arguments...);
  check(cudaGetLastError(), "launching a kernel");
}

/// Calls visit(i) for each i below `count`.
template <class Visit>
void run_threads(int64_t count, const Visit& visit) {
  launch(threads_kernel<Visit>, ceil_div(count, threads_block_size), threads_block_size, count,
         visit);
}

/// Each thread loads a value into shared memory, and joins for the steps lanes / 2, lanes / 4, ...
/// until one segment of each row is left. Its first thread stores the segment's combined values.
template <class Value, class Program>
void run_trees(const Program& program) {
  launch(tree_kernel<Value, Program>, program.tiling.blocks(), block_size, program);
}

/// Each thread loads a value, and stores the sum of its block's values up to its own.
template <class Value, class Program>
void run_scans(int64_t blocks, const Program& program) {
  launch(scan_kernel<Value, Program>, blocks, block_size, program);
}

}  // namespace tapegrad::kernels::gpu
