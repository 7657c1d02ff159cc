#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <mutex>

#include "kernels/cuda/runtime.h"

namespace tapegrad::kernels::gpu {

/// Brings host data to the GPU while earlier kernels still run. The target may be in use by those,
/// so the data crosses the bus into a staging block on a stream of its own, and only the last, fast
/// copy waits its turn in the queue. It lives as long as the process.
class Uploader {
 public:
  Uploader();

  void upload(const std::byte* from, std::byte* to, int64_t bytes);

 private:
  static constexpr int64_t chunk_bytes = 1 << 20;

  struct Chunk {
    void* pinned = nullptr;
    void* staging = nullptr;
    cudaEvent_t arrived = nullptr;
    cudaEvent_t delivered = nullptr;
  };

  std::mutex mutex_;
  cudaStream_t bus_ = new_stream();
  /// When all are under way an upload waits, which keeps the host from running far ahead.
  std::array<Chunk, 16> chunks_;
  size_t turn_ = 0;
};

}  // namespace tapegrad::kernels::gpu
