#include <algorithm>
#include <map>

#include "kernels/cuda/graph/schedule.h"

namespace tapegrad::kernels::gpu {
namespace {

struct Use {
  int job;
  const Access* access;
};

/// The uses of a stretch of memory that a later job may have to wait for.
struct Stretch {
  /// More writers of separate columns than this take turns, so that the search stays short.
  static constexpr size_t most_writers = 8;

  void add(const Use& use, std::vector<int>& waits) {
    const bool is_last_word =
        use.access->writes && (use.access->pitch == 0 || writers.size() == most_writers);
    const auto wait_for = [&](const std::vector<Use>& uses) {
      for (const Use& other : uses) {
        if (is_last_word || use.access->conflicts(*other.access)) waits.push_back(other.job);
      }
    };
    if (last_word >= 0) waits.push_back(last_word);
    wait_for(writers);
    if (use.access->writes) wait_for(readers);
    if (is_last_word) {
      *this = {.last_word = use.job};
    } else {
      (use.access->writes ? writers : readers).push_back(use);
    }
  }

  /// A job that comes after all earlier uses, and before all later ones.
  int last_word = -1;
  std::vector<Use> writers = {};
  std::vector<Use> readers = {};
};

}  // namespace

std::vector<std::vector<int>> find_dependencies(std::span<const Job> jobs) {
  // By where they begin. Each reaches to the next.
  std::map<uintptr_t, Stretch> stretches = {{0, {}}};
  const auto cut_at = [&](uintptr_t address) {
    return stretches.try_emplace(address, std::prev(stretches.upper_bound(address))->second).first;
  };
  std::vector<std::vector<int>> all(jobs.size());
  for (int job = 0; job < std::ssize(jobs); ++job) {
    std::vector<int>& waits = all[job];
    for (const Access& access : jobs[job].accesses) {
      const auto end = cut_at(access.end);
      for (auto at = cut_at(access.begin); at != end; ++at) at->second.add({job, &access}, waits);
    }
    std::erase(waits, job);
    std::ranges::sort(waits);
    waits.erase(std::ranges::unique(waits).begin(), waits.end());
  }
  return all;
}

}  // namespace tapegrad::kernels::gpu
