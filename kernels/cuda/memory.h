#pragma once

#include <mutex>
#include <vector>

#include "core/allocator.h"

namespace tapegrad::kernels::gpu {

/// All work runs on one stream, so a freed block may be handed out at once: whatever is queued for
/// its next owner runs after whatever is queued for its last.
class DeviceAllocator final : public Allocator {
 public:
  /// cudaFree waits for the whole GPU, which would spoil any thread's capture. So while one of
  /// these lives, blocks are only put aside.
  class NoFreeing {
   public:
    explicit NoFreeing(DeviceAllocator& allocator);
    NoFreeing(const NoFreeing&) = delete;
    NoFreeing& operator=(const NoFreeing&) = delete;
    ~NoFreeing();

   private:
    DeviceAllocator& allocator_;
  };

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
