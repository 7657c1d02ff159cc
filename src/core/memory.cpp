#include "tapegrad/core/memory.h"

#include <cstdlib>
#include <cstring>

#include "core/allocator.h"
#include "core/backend.h"
#include "core/machine.h"

namespace tapegrad {
namespace {

class HostAllocator final : public Allocator {
 public:
  HostAllocator() : Allocator(/*has_pages=*/true) {}

 private:
  static constexpr int64_t mapped_from = 1 << 20;

  std::byte* acquire(int64_t bytes) override {
    if (bytes >= mapped_from) return map_pages(bytes);
    void* data = nullptr;
    return posix_memalign(&data, 64, bytes) == 0 ? static_cast<std::byte*>(data) : nullptr;
  }

  void surrender(Block block) noexcept override {
    if (block.bytes < mapped_from) {
      std::free(block.data);
    } else {
      unmap_pages(block.data, block.bytes);
    }
  }

  void poison(Block block) noexcept override { std::memset(block.data, 0xFF, block.bytes); }
  int64_t free_bytes() override { return available_memory(); }
};

}  // namespace

Allocator& allocator(Device device) {
  if (device == cuda) return backend().allocator();
  // Never destroyed, because a user's static tensors may outlive any static of ours.
  static auto* const host = new HostAllocator;
  return *host;
}

MemoryStats memory_stats(Device device) { return allocator(device).stats(); }
void reset_peak_memory(Device device) { allocator(device).reset_peak(); }

void release_cached_memory() {
  allocator(cpu).release_cached();
  if (running_backend() != nullptr) allocator(cuda).release_cached();
}

}  // namespace tapegrad
