#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <map>

namespace tapegrad {

/// Pages from the system, huge ones if it can, or null if it has too few. They really return to it
/// when they are unmapped.
std::byte* map_pages(int64_t bytes);
void unmap_pages(std::byte* data, int64_t bytes) noexcept;

/// Idle pages of the host, which are split and joined as sizes demand. Blocks that keep their sizes
/// would hold a quarter more than a UNet ever uses at once. Sizes are multiples of `granule`.
class PageHeap {
 public:
  /// The largest size of a page.
  static constexpr int64_t granule = 1 << 16;

  /// Null if no gap is large enough.
  std::byte* take(int64_t bytes);
  void add(std::byte* data, int64_t bytes);
  /// Unmaps all gaps, and returns their size.
  int64_t clear() noexcept;

 private:
  /// Linux maps new pages below the old ones. Taking the highest that fit therefore leaves the
  /// newest for last, and a step that repeats gets the same places.
  std::map<std::byte*, int64_t, std::greater<>> gaps_;
};

}  // namespace tapegrad
