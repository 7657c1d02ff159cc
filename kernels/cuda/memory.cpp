#include "kernels/cuda/memory.h"

#include <utility>

#include "kernels/cuda/runtime.h"

// The calls in noexcept functions fail only on a broken or unloading runtime. CUDA keeps such an
// error, and the next checked call reports it.

namespace tapegrad::kernels::gpu {

std::byte* DeviceAllocator::acquire(int64_t bytes) {
  void* data = nullptr;
  const cudaError_t status = cudaMalloc(&data, bytes);
  if (status == cudaErrorMemoryAllocation) {
    cudaGetLastError();
    return nullptr;
  }
  check(status, "cudaMalloc");
  return static_cast<std::byte*>(data);
}

void DeviceAllocator::surrender(Block block) noexcept {
  const std::scoped_lock lock(captures_mutex_);
  if (captures_ > 0) {
    put_aside_.push_back(block.data);
  } else {
    cudaFree(block.data);
  }
}

void DeviceAllocator::poison(Block block) noexcept {
  cudaMemsetAsync(block.data, 0xFF, block.bytes, queue());
}

int64_t DeviceAllocator::free_bytes() {
  size_t free = 0;
  size_t total = 0;
  TAPEGRAD_CHECKED(cudaMemGetInfo, &free, &total);
  return static_cast<int64_t>(free);
}

DeviceAllocator::NoFreeing::NoFreeing(DeviceAllocator& allocator) : allocator_(allocator) {
  const std::scoped_lock lock(allocator_.captures_mutex_);
  ++allocator_.captures_;
}

DeviceAllocator::NoFreeing::~NoFreeing() {
  const std::scoped_lock lock(allocator_.captures_mutex_);
  if (--allocator_.captures_ > 0) return;
  for (std::byte* data : std::exchange(allocator_.put_aside_, {})) cudaFree(data);
}

}  // namespace tapegrad::kernels::gpu
