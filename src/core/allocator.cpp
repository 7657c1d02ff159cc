#include "core/allocator.h"

#include <algorithm>
#include <atomic>
#include <bit>

#include "core/arithmetic.h"
#include "core/check.h"

namespace tapegrad {
namespace {

// AddressSanitizer can only see a stale pointer if its block was really freed.
#ifdef __SANITIZE_ADDRESS__
std::atomic<MemoryReuse> memory_reuse = MemoryReuse::none;
#else
std::atomic<MemoryReuse> memory_reuse = MemoryReuse::cache;
#endif

thread_local int64_t thread_total = 0;

/// Eight sizes to each doubling, so that near sizes share blocks and at most an eighth is wasted.
int64_t size_class(int64_t bytes) {
  const auto granule = static_cast<int64_t>(std::bit_floor(static_cast<uint64_t>(bytes)) / 8);
  return round_up(std::max<int64_t>(bytes, 1), std::max<int64_t>(granule, 64));
}

}  // namespace

void set_memory_reuse(MemoryReuse reuse) {
  memory_reuse = reuse;
  release_cached_memory();
}

int64_t bytes_allocated_by_thread() { return thread_total; }

Block Allocator::allocate(int64_t bytes, int owner) {
  const std::scoped_lock lock(mutex_);
  // A block that will not be reused has its exact size, so that a sanitizer sees every overrun.
  const int64_t size =
      memory_reuse == MemoryReuse::none ? std::max<int64_t>(bytes, 1) : size_class(bytes);
  Block block = reuse(size, owner);
  if (block.data == nullptr) block = grow(size);
  block.owner = owner;
  thread_total += bytes;
  stats_.in_use += block.bytes;
  stats_.peak = std::max(stats_.peak, stats_.in_use);
  highest_use_ = std::max(highest_use_, stats_.in_use);
  return block;
}

Block Allocator::reuse(int64_t bytes, int owner) {
  // A large request takes a block up to twice its size rather than raise the process's peak.
  // Scratch comes back at once, and so may take any.
  const int64_t largest = owner != anyone ? INT64_MAX : bytes >= (1 << 18) ? 2 * bytes : bytes;
  for (auto entry = idle_.lower_bound({owner, bytes}); entry != idle_.end(); ++entry) {
    auto& [key, blocks] = *entry;
    if (key > std::pair(owner, largest)) break;
    if (blocks.empty()) continue;
    const Block block{.data = blocks.back().data, .bytes = key.second};
    blocks.pop_back();
    stats_.cached -= block.bytes;
    return block;
  }
  return {};
}

Block Allocator::grow(int64_t bytes) {
  // Sizes that keep changing would otherwise fill the cache without end.
  trim(2 * highest_use_);
  std::byte* data = acquire(bytes);
  if (data == nullptr) {
    trim(0);
    data = acquire(bytes);
  }
  if (data == nullptr) {
    fail("out of memory: {:.1f} MB were asked for, and {:.1f} MB are free",
         static_cast<double>(bytes) / 1e6, static_cast<double>(free_bytes()) / 1e6);
  }
  ++stats_.system_allocations;
  const Block block{.data = data, .bytes = bytes};
  if (memory_reuse == MemoryReuse::fill_with_nan) poison(block);
  return block;
}

void Allocator::trim(int64_t keep) {
  while (stats_.cached > keep) {
    const auto age = [](const auto& entry) {
      return entry.second.empty() ? UINT64_MAX : entry.second.front().since;
    };
    auto& [key, blocks] = *std::ranges::min_element(idle_, {}, age);
    const int64_t bytes = key.second;
    surrender({.data = blocks.front().data, .bytes = bytes});
    blocks.erase(blocks.begin());
    stats_.cached -= bytes;
  }
}

void Allocator::release(Block block) noexcept {
  const std::scoped_lock lock(mutex_);
  stats_.in_use -= block.bytes;
  if (memory_reuse == MemoryReuse::none) {
    surrender(block);
    return;
  }
  if (memory_reuse == MemoryReuse::fill_with_nan) poison(block);
  idle_[{block.owner, block.bytes}].push_back({.data = block.data, .since = ++clock_});
  stats_.cached += block.bytes;
}

void Allocator::release_cached() {
  const std::scoped_lock lock(mutex_);
  trim(0);
  highest_use_ = stats_.in_use;
}

MemoryStats Allocator::stats() {
  const std::scoped_lock lock(mutex_);
  return stats_;
}

void Allocator::reset_peak() {
  const std::scoped_lock lock(mutex_);
  stats_.peak = stats_.in_use;
}

}  // namespace tapegrad
