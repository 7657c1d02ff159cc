#include "core/memory_plan.h"

#include <algorithm>
#include <map>
#include <numeric>

#include "core/arithmetic.h"

namespace tapegrad {

int64_t most_in_use(std::span<const Lifetime> lifetimes) {
  std::map<int64_t, int64_t> changes;
  for (const auto& [bytes, begin, end] : lifetimes) {
    changes[begin] += bytes;
    changes[end] -= bytes;
  }
  int64_t most = 0;
  for (int64_t now = 0; const auto& [time, change] : changes) most = std::max(most, now += change);
  return most;
}

MemoryPlan plan_memory(std::span<const Lifetime> lifetimes) {
  // The largest go first, and each takes the lowest gap that is free for all of its time.
  std::vector<size_t> order(lifetimes.size());
  std::iota(order.begin(), order.end(), 0);
  std::ranges::sort(order, {}, [&](size_t i) { return std::pair(-lifetimes[i].bytes, i); });

  MemoryPlan plan{.offsets = std::vector<int64_t>(lifetimes.size())};
  std::multimap<int64_t, Lifetime> placed;
  for (const size_t i : order) {
    Lifetime next = lifetimes[i];
    next.bytes = round_up(next.bytes, MemoryPlan::alignment);
    int64_t offset = 0;
    for (const auto& [start, other] : placed) {
      if (start >= offset + next.bytes) break;
      if (other.begin < next.end && next.begin < other.end) {
        offset = std::max(offset, start + other.bytes);
      }
    }
    placed.emplace(offset, next);
    plan.offsets[i] = offset;
    plan.bytes = std::max(plan.bytes, offset + next.bytes);
  }
  return plan;
}

}  // namespace tapegrad
