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

constexpr int64_t large = 1 << 18;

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
  const bool suits_heap =
      has_pages_ && bytes >= large && owner == anyone && memory_reuse != MemoryReuse::none;
  const Block block = suits_heap ? from_heap(bytes) : from_shelf(bytes, owner);
  thread_total += bytes;
  stats_.in_use += block.bytes;
  stats_.peak = std::max(stats_.peak, stats_.in_use);
  highest_use_ = std::max(highest_use_, stats_.in_use);
  return block;
}

Block Allocator::from_heap(int64_t bytes) {
  const int64_t size = round_up(bytes, PageHeap::granule);
  std::byte* data = heap_.take(size);
  if (data == nullptr) {
    constexpr int64_t huge_page = 1 << 21;
    const int64_t more = round_up(size, huge_page);
    heap_.add(grow(more, true), more);
    stats_.cached += more;
    data = heap_.take(size);
  }
  stats_.cached -= size;
  return {.data = data, .bytes = size, .is_from_heap = true};
}

Block Allocator::from_shelf(int64_t bytes, int owner) {
  // A block that will not be reused has its exact size, so that a sanitizer sees every overrun.
  const int64_t size =
      memory_reuse == MemoryReuse::none ? std::max<int64_t>(bytes, 1) : size_class(bytes);
  // A large request takes a block up to twice its size rather than raise the process's peak.
  // Scratch comes back at once, and so may take any.
  const int64_t largest = owner != anyone ? INT64_MAX : size >= large ? 2 * size : size;
  const auto first = idle_.lower_bound({owner, size});
  for (auto entry = first; entry != idle_.end() && entry->first <= Key(owner, largest); ++entry) {
    if (!entry->second.empty()) return take(*entry, entry->second.end() - 1);
  }
  // Larger scratch replaces the next smaller.
  for (auto entry = first; owner != anyone && entry != idle_.begin();) {
    if ((--entry)->first.first != owner) break;
    if (entry->second.empty()) continue;
    surrender(take(*entry, entry->second.begin()));
    break;
  }
  return {.data = grow(size, false), .bytes = size, .owner = owner};
}

Block Allocator::take(Shelves::value_type& shelf, std::vector<Idle>::iterator idle) {
  const auto [owner, bytes] = shelf.first;
  const Block block{.data = idle->data, .bytes = bytes, .owner = owner};
  shelf.second.erase(idle);
  stats_.cached -= bytes;
  return block;
}

std::byte* Allocator::grow(int64_t bytes, bool for_heap) {
  // Sizes that keep changing would otherwise fill the cache without end.
  for (const int64_t keep : {2 * highest_use_, int64_t{0}}) {
    trim(keep);
    if (std::byte* data = for_heap ? map_pages(bytes) : acquire(bytes)) {
      ++stats_.system_allocations;
      if (memory_reuse == MemoryReuse::fill_with_nan) poison({.data = data, .bytes = bytes});
      return data;
    }
  }
  fail("out of memory: {:.1f} MB were asked for, and {:.1f} MB are free",
       static_cast<double>(bytes) / 1e6, static_cast<double>(free_bytes()) / 1e6);
}

void Allocator::trim(int64_t keep) {
  while (stats_.cached > keep && !idle_.empty()) {
    const auto age = [](const auto& entry) {
      return entry.second.empty() ? UINT64_MAX : entry.second.front().since;
    };
    auto& oldest = *std::ranges::min_element(idle_, {}, age);
    if (oldest.second.empty()) break;
    surrender(take(oldest, oldest.second.begin()));
  }
  if (stats_.cached > keep) stats_.cached -= heap_.clear();
}

void Allocator::release(Block block) noexcept {
  const std::scoped_lock lock(mutex_);
  stats_.in_use -= block.bytes;
  if (memory_reuse == MemoryReuse::none) {
    return block.is_from_heap ? unmap_pages(block.data, block.bytes) : surrender(block);
  }
  if (memory_reuse == MemoryReuse::fill_with_nan) poison(block);
  if (block.is_from_heap) {
    heap_.add(block.data, block.bytes);
  } else {
    idle_[{block.owner, block.bytes}].push_back({.data = block.data, .since = ++clock_});
  }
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
