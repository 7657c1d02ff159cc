#include "kernels/cuda/runtime.h"

#include <mutex>
#include <set>

#include "core/check.h"

namespace tapegrad::kernels::gpu {

void check(cudaError_t status, const char* call) {
  if (status == cudaSuccess) return;
  cudaGetLastError();  // Clears it, so that the next launch is not blamed.
  fail("{} failed: {}", call, cudaGetErrorString(status));
}

const cudaDeviceProp& properties() {
  static const cudaDeviceProp first = [] {
    int count = 0;
    TAPEGRAD_CHECKED(cudaGetDeviceCount, &count);
    cudaDeviceProp found{};
    TAPEGRAD_CHECKED(cudaGetDeviceProperties, &found, 0);
    return found;
  }();
  return first;
}

cudaStream_t new_stream() {
  cudaStream_t created = nullptr;
  TAPEGRAD_CHECKED(cudaStreamCreateWithFlags, &created, cudaStreamNonBlocking);
  return created;
}

cudaStream_t queue() {
  static cudaStream_t only = new_stream();
  return only;
}

void warn_of_refusal(const char* library, const std::string& problem, const std::string& reason) {
  static std::mutex mutex;
  static std::set<std::string> warned;
  const std::scoped_lock lock(mutex);
  if (!warned.insert(problem).second) return;
  warn(text("{} refuses {} ({}), so a much slower kernel runs", library, problem, reason));
}

}  // namespace tapegrad::kernels::gpu
