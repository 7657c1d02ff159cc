#pragma once

// A simulated GPU, behind the calls of the CUDA runtime and its libraries. It is as awkward as
// their manuals allow: work runs only when the host waits for it, new memory holds NaN, and the
// host crashes if it touches that memory. Our kernels run as PTX, and the CPU's do the libraries'
// sums.

#include <cuda_runtime_api.h>

#include <cstddef>
#include <functional>
#include <string>
#include <string_view>

#include "cuda/ptx/machine.h"

namespace simulator {

struct Work {
  /// Returns how many instructions the threads of our own kernel took.
  std::function<int64_t()> run;
  std::string name = {};
};

/// Puts work at the end of a stream, or into the graph that the stream is capturing.
void enqueue(cudaStream_t stream, Work work);
void enqueue(cudaStream_t stream, const std::string& name, const std::function<void()>& call);

/// For a call that allocates or waits: spoils this thread's capture, and says whether it had one.
bool breaks_capture();

/// Whether SIMULATED_GPU_ORDER is "backwards".
bool runs_backwards();
/// Whether SIMULATED_GPU_LIBRARIES is `fault` now. With "refuse" they turn down every problem.
/// cuDNN's plans refuse to run with "refuse-late", all fail with "fail", and one fails with
/// "fail-once". "skew-products" and "skew-gradients" make cuBLAS and cuDNN 2% wrong.
bool libraries_do(std::string_view fault);

// The GPU's memory. The caller holds the lock of the streams.

void* take_memory(size_t bytes);
/// Memory of the host's that kernels may touch too.
void* take_pinned_memory(size_t bytes);
void give_memory(void* data);
size_t free_memory();
ptx::Region allocation_at(uint64_t address);
bool is_device_memory(const void* data);
/// Lets this process touch the memory, or stops it.
void open_memory(bool open);

}  // namespace simulator
