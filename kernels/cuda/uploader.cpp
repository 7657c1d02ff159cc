#include "kernels/cuda/uploader.h"

#include <algorithm>
#include <cstring>

namespace tapegrad::kernels::gpu {

Uploader::Uploader() {
  for (Chunk& chunk : chunks_) {
    TAPEGRAD_CHECKED(cudaHostAlloc, &chunk.pinned, chunk_bytes, cudaHostAllocDefault);
    TAPEGRAD_CHECKED(cudaMalloc, &chunk.staging, chunk_bytes);
    TAPEGRAD_CHECKED(cudaEventCreateWithFlags, &chunk.arrived, cudaEventDisableTiming);
    TAPEGRAD_CHECKED(cudaEventCreateWithFlags, &chunk.delivered, cudaEventDisableTiming);
  }
}

void Uploader::upload(const std::byte* from, std::byte* to, int64_t bytes) {
  const std::scoped_lock lock(mutex_);
  for (int64_t done = 0; done < bytes; done += chunk_bytes) {
    const Chunk& chunk = chunks_[turn_++ % chunks_.size()];
    const auto size = static_cast<size_t>(std::min(chunk_bytes, bytes - done));
    TAPEGRAD_CHECKED(cudaEventSynchronize, chunk.delivered);
    std::memcpy(chunk.pinned, from + done, size);
    TAPEGRAD_CHECKED(cudaMemcpyAsync, chunk.staging, chunk.pinned, size, cudaMemcpyHostToDevice,
                     bus_);
    TAPEGRAD_CHECKED(cudaEventRecord, chunk.arrived, bus_);
    TAPEGRAD_CHECKED(cudaStreamWaitEvent, queue(), chunk.arrived, 0);
    TAPEGRAD_CHECKED(cudaMemcpyAsync, to + done, chunk.staging, size, cudaMemcpyDeviceToDevice,
                     queue());
    TAPEGRAD_CHECKED(cudaEventRecord, chunk.delivered, queue());
  }
}

}  // namespace tapegrad::kernels::gpu
