#pragma once

#include <cuda_runtime_api.h>

#include <memory>
#include <string>
#include <type_traits>

namespace tapegrad::kernels::gpu {

/// A handle of CUDA or one of its libraries, with the function that destroys it.
template <class Handle, class Status>
using Owned = std::unique_ptr<std::remove_pointer_t<Handle>, Status (*)(Handle)>;

/// Throws an Error that names the call, unless it succeeded.
void check(cudaError_t status, const char* call);

/// The GPU in use. The first call fails if there is none.
const cudaDeviceProp& properties();

/// The one stream that all threads' work runs on, in order.
cudaStream_t queue();

/// A stream that never waits for the legacy default stream, which a host program may be using.
cudaStream_t new_stream();

/// Warns, once for each problem, that a library has left it to the plain kernel.
void warn_of_refusal(const char* library, const std::string& problem, const std::string& reason);

}  // namespace tapegrad::kernels::gpu

#define TAPEGRAD_CHECKED(function, ...) \
  ::tapegrad::kernels::gpu::check(function(__VA_ARGS__), #function)
