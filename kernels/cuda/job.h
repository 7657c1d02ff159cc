#pragma once

#include <cuda_runtime_api.h>

#include <cstddef>
#include <functional>
#include <vector>

#include "core/access.h"

namespace tapegrad::kernels::gpu {

/// Where an array starts, for its alignment. Asking for it does not count as an access.
inline uintptr_t address_of(const Array& x) {
  const AccessScope apart;
  return reinterpret_cast<uintptr_t>(x.bytes_to_read());
}

/// What one block of a joint kernel does: this block of each of `count` programs, in turn.
struct Share {
  uint32_t first_program;
  uint32_t count;
  uint32_t block;
};

/// What the programs of one share may take up.
inline constexpr size_t most_chain_bytes = 4096;

/// A call of a library, or else a program for one of our kernels.
struct Job {
  void start(cudaStream_t stream) const;

  std::function<void(cudaStream_t)> call = {};
  /// It takes the program.
  const void* kernel = nullptr;
  /// Null, or one that takes a table of shares and a table of programs, and so runs many jobs.
  const void* joint_kernel = nullptr;
  int64_t blocks = 0;
  int threads = 0;
  std::vector<std::byte> program = {};
  std::vector<Access> accesses = {};
};

/// Starts the job on the queue, unless this thread is recording. It may touch only the arrays whose
/// elements were asked for in the present AccessScope.
void submit(Job job);

/// Makes this thread's jobs go into `jobs`, or to the queue again if that is null.
void record_into(std::vector<Job>* jobs);
bool is_recording();

/// Runs a function whose jobs have one joint kernel and do not depend on each other. They take a
/// single launch even outside a graph.
void submit_together(const std::function<void()>& function);

/// Jobs that a block runs one after the other. All have the same number of blocks.
using Chain = std::vector<const Job*>;

/// One launch for chains of jobs that have the same joint kernel. Its `call` owns the tables.
Job joined(const std::vector<Chain>& chains);

}  // namespace tapegrad::kernels::gpu
