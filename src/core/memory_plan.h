#pragma once

#include <cstdint>
#include <span>
#include <vector>

namespace tapegrad {

/// An allocation that is in use from the time `begin` up to but not including `end`.
struct Lifetime {
  int64_t bytes = 0;
  int64_t begin = 0;
  int64_t end = INT64_MAX;
};

/// Where each allocation lies within one block of `bytes`.
struct MemoryPlan {
  /// What CUDA's own allocations have, and its libraries count on.
  static constexpr int64_t alignment = 256;

  std::vector<int64_t> offsets = {};
  int64_t bytes = 0;
};

/// The most bytes that are in use at one time.
int64_t most_in_use(std::span<const Lifetime> lifetimes);

/// Packs allocations so that those in use at the same time never overlap.
MemoryPlan plan_memory(std::span<const Lifetime> lifetimes);

}  // namespace tapegrad
