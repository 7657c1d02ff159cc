#include "core/page_heap.h"

#include <sys/mman.h>

#include <algorithm>

#include "core/machine.h"

namespace tapegrad {

std::byte* map_pages(int64_t bytes) {
  // Linux grants far more than it has and kills the process later, so large requests are checked.
  constexpr int64_t checked_from = 1 << 28;
  if (bytes >= checked_from && bytes > available_memory()) return nullptr;
  void* data = mmap(nullptr, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (data == MAP_FAILED) return nullptr;
  madvise(data, bytes, MADV_HUGEPAGE);
  return static_cast<std::byte*>(data);
}

void unmap_pages(std::byte* data, int64_t bytes) noexcept { munmap(data, bytes); }

std::byte* PageHeap::take(int64_t bytes) {
  const auto gap =
      std::ranges::find_if(gaps_, [&](const auto& one) { return one.second >= bytes; });
  if (gap == gaps_.end()) return nullptr;
  gap->second -= bytes;
  std::byte* data = gap->first + gap->second;
  if (gap->second == 0) gaps_.erase(gap);
  return data;
}

void PageHeap::add(std::byte* data, int64_t bytes) {
  if (const auto above = gaps_.find(data + bytes); above != gaps_.end()) {
    bytes += above->second;
    gaps_.erase(above);
  }
  const auto below = gaps_.lower_bound(data);
  if (below != gaps_.end() && below->first + below->second == data) {
    below->second += bytes;
  } else {
    gaps_.emplace(data, bytes);
  }
}

int64_t PageHeap::clear() noexcept {
  int64_t total = 0;
  for (const auto& [data, bytes] : gaps_) {
    unmap_pages(data, bytes);
    total += bytes;
  }
  gaps_.clear();
  return total;
}

}  // namespace tapegrad
