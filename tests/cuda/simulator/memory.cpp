#include <sys/mman.h>

#include <algorithm>
#include <cstring>
#include <map>
#include <utility>
#include <vector>

#include "core/arithmetic.h"
#include "cuda/simulator/queue.h"

namespace simulator {
namespace {

constexpr int64_t capacity = int64_t{16} << 30U;
/// cudaMalloc's alignment, and the least that lies between two blocks.
constexpr int64_t gap = 256;
/// Memory is opened and closed at every wait, which is far quicker in huge pages.
constexpr int64_t huge_page = 2 << 20;

struct Memory {
  Memory() { madvise(base, capacity, MADV_HUGEPAGE); }

  std::byte* base = static_cast<std::byte*>(
      mmap(nullptr, capacity, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0));
  /// The sizes of the blocks in use, by offset.
  std::map<int64_t, int64_t> blocks;
  /// How far blocks have ever reached.
  int64_t extent = 0;
  /// The offsets of the blocks that get their NaN when the memory is next opened.
  std::vector<int64_t> fresh;
};

Memory& memory() {
  static auto* const only = new Memory;
  return *only;
}

std::vector<ptx::Region>& pinned() {
  static auto* const all = new std::vector<ptx::Region>;
  return *all;
}

int64_t next_after(int64_t end) { return tapegrad::round_up(end, gap) + gap; }

}  // namespace

void* take_memory(size_t bytes) {
  if (bytes > free_memory()) return nullptr;
  auto& [base, blocks, extent, fresh] = memory();
  const auto size = static_cast<int64_t>(bytes);
  int64_t offset = gap;
  for (const auto& [start, length] : blocks) {
    if (next_after(offset + size) <= start) break;
    offset = next_after(start + length);
  }
  blocks[offset] = size;
  extent = std::max(extent, next_after(offset + size));
  fresh.push_back(offset);
  return base + offset;
}

void* take_pinned_memory(size_t bytes) {
  void* data = std::memset(new std::byte[bytes], 0xFF, bytes);
  const auto begin = reinterpret_cast<uintptr_t>(data);
  pinned().push_back({begin, begin + bytes});
  return data;
}

void give_memory(void* data) {
  memory().blocks.erase(static_cast<std::byte*>(data) - memory().base);
}

ptx::Region allocation_at(uint64_t address) {
  const auto base = reinterpret_cast<uintptr_t>(memory().base);
  auto block = memory().blocks.upper_bound(static_cast<int64_t>(address - base));
  if (address - base < capacity && block != memory().blocks.begin()) {
    --block;
    return {base + block->first, base + block->first + block->second};
  }
  const auto found =
      std::ranges::find_if(pinned(), [&](const auto& region) { return region.holds(address, 1); });
  return found != pinned().end() ? *found : ptx::Region();
}

size_t free_memory() { return capacity - memory().extent - (2 * gap); }

bool is_device_memory(const void* data) {
  return data >= memory().base && data < memory().base + capacity;
}

void open_memory(bool open) {
  auto& [base, blocks, extent, fresh] = memory();
  mprotect(base, tapegrad::round_up(extent, huge_page), open ? PROT_READ | PROT_WRITE : PROT_NONE);
  for (const int64_t offset : std::exchange(fresh, {})) {
    std::memset(base + offset, 0xFF, blocks.at(offset));
  }
}

}  // namespace simulator
