#pragma once

// A stand-in for a GPU, behind the calls of the CUDA runtime and its libraries. It is as awkward as
// their manuals allow: work runs only when the host waits for it, new memory holds NaN, and the
// host crashes if it touches that memory. It is for tests, and says nothing about a real GPU.

#include <cuda_runtime_api.h>

#include <cstddef>
#include <functional>
#include <string_view>

namespace host_gpu {

/// Puts work at the end of a stream, or into the graph that the stream is capturing.
void enqueue(cudaStream_t stream, std::function<void()> work);

/// For a call that allocates or waits: spoils this thread's capture, and says whether it had one.
bool breaks_capture();

/// Whether HOST_GPU_ORDER is "backwards".
bool runs_backwards();
/// Whether HOST_GPU_LIBRARIES is `fault` now. With "refuse" they turn down every problem, with
/// "fail" cuDNN cannot run, and "skew-products" and "skew-gradients" make cuBLAS and cuDNN 2%
/// wrong.
bool libraries_do(std::string_view fault);

// The GPU's memory. The caller holds the lock of the streams.

void* take_memory(size_t bytes);
void give_memory(void* data);
size_t free_memory();
bool is_device_memory(const void* data);
/// Lets this process touch the memory, or stops it.
void open_memory(bool open);

}  // namespace host_gpu
