#pragma once

#include <cstddef>
#include <cstdint>
#include <map>
#include <mutex>
#include <vector>

#include "core/page_heap.h"
#include "tapegrad/core/memory.h"

namespace tapegrad {

/// The owner of a block that is not one thread's scratch.
inline constexpr int anyone = -1;

struct Block {
  std::byte* data = nullptr;
  int64_t bytes = 0;
  int owner = anyone;
  bool is_from_heap = false;
};

/// Keeps freed blocks by size and hands out the most recently used first, while it is still in
/// the cache. A training step repeats its sizes, so after the first it asks the system for nothing.
class Allocator {
 public:
  /// With `has_pages`, large blocks come from a PageHeap instead.
  explicit Allocator(bool has_pages = false) : has_pages_(has_pages) {}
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

  /// An owner and a size.
  using Key = std::pair<int, int64_t>;
  using Shelves = std::map<Key, std::vector<Idle>>;

  Block from_shelf(int64_t bytes, int owner);
  Block from_heap(int64_t bytes);
  Block take(Shelves::value_type& shelf, std::vector<Idle>::iterator idle);
  std::byte* grow(int64_t bytes, bool for_heap);
  void trim(int64_t keep);

  bool has_pages_;
  std::mutex mutex_;
  PageHeap heap_;
  Shelves idle_;
  uint64_t clock_ = 0;
  int64_t highest_use_ = 0;
  MemoryStats stats_;
};

Allocator& allocator(Device device);

/// All that the calling thread has ever been given, on any device.
int64_t bytes_allocated_by_thread();

}  // namespace tapegrad
