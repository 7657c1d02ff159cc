#pragma once

#include <mutex>
#include <vector>

#include "core/allocator.h"

namespace tapegrad::kernels::gpu {

/// All work runs on one stream, so a freed block may be handed out at once: whatever is queued for
/// its next owner runs after whatever is queued for its last.
class DeviceAllocator final : public Allocator {
 public:
  /// cudaFree waits for the whole GPU, which would spoil any thread's capture. So from the start of
  /// a capture to the end of the last one, blocks are only put aside.
  void capture_begins();
  void capture_ends() noexcept;

 private:
  std::byte* acquire(int64_t bytes) override;
  void surrender(Block block) noexcept override;
  void poison(Block block) noexcept override;
  int64_t free_bytes() override;

  std::mutex captures_mutex_;
  int captures_ = 0;
  std::vector<std::byte*> put_aside_;
};

}  // namespace tapegrad::kernels::gpu
