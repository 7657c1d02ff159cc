#pragma once

#include <cstddef>
#include <cstdint>
#include <map>
#include <mutex>
#include <vector>

#include "tapegrad/core/memory.h"

namespace tapegrad {

/// The owner of a block that is not one thread's scratch.
inline constexpr int anyone = -1;

struct Block {
  std::byte* data = nullptr;
  int64_t bytes = 0;
  int owner = anyone;
};

/// Keeps freed blocks by size and hands out the most recently used first, while it is still in
/// the cache. A training step repeats its sizes, so after the first it asks the system for nothing.
class Allocator {
 public:
  Allocator() = default;
  Allocator(const Allocator&) = delete;
  Allocator& operator=(const Allocator&) = delete;
  virtual ~Allocator() = default;

  /// A block is only ever reused for the same owner.
  Block allocate(int64_t bytes, int owner = anyone);
  void release(Block block) noexcept;
  void release_cached();
  MemoryStats stats();
  void reset_peak();

 private:
  /// Memory aligned to 64 bytes, or null if there is none left.
  virtual std::byte* acquire(int64_t bytes) = 0;
  virtual void surrender(Block block) noexcept = 0;
  /// Sets every bit, which is a NaN in each float type.
  virtual void poison(Block block) noexcept = 0;
  virtual int64_t free_bytes() = 0;

  struct Idle {
    std::byte* data;
    uint64_t since;
  };

  Block reuse(int64_t bytes, int owner);
  Block grow(int64_t bytes);
  void trim(int64_t keep);

  std::mutex mutex_;
  /// By owner and size.
  std::map<std::pair<int, int64_t>, std::vector<Idle>> idle_;
  uint64_t clock_ = 0;
  int64_t highest_use_ = 0;
  MemoryStats stats_;
};

Allocator& allocator(Device device);

/// All that the calling thread has ever been given, on any device.
int64_t bytes_allocated_by_thread();

}  // namespace tapegrad
