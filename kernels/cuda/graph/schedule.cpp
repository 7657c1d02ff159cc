#include "kernels/cuda/graph/schedule.h"

#include <algorithm>
#include <bitset>
#include <map>
#include <numeric>
#include <ranges>
#include <set>

namespace tapegrad::kernels::gpu {
namespace {

/// What a GPU moves in the time that a launch costs it. All times here are counted in such bytes.
constexpr int64_t launch_bytes = 4 << 20;
/// A launch that moves this much gains little from more jobs, and would keep the first one waiting.
constexpr int64_t full_launch_bytes = 16 << 20;

int64_t bytes_of(const Job& job) {
  int64_t bytes = 0;
  for (const Access& access : job.accesses) {
    const auto span = static_cast<int64_t>(access.end - access.begin);
    bytes += access.pitch > access.width ? span / access.pitch * access.width : span;
  }
  return bytes;
}

/// Whether each block of `later` depends only on the same block of `earlier`.
bool follows_by_block(const Job& earlier, const Job& later) {
  if (earlier.blocks != later.blocks) return false;
  for (const Access& a : earlier.accesses) {
    for (const Access& b : later.accesses) {
      const bool in_step =
          a.begin == b.begin && a.block_bytes == b.block_bytes && a.block_bytes > 0;
      if (later.blocks > 1 && a.conflicts(b) && !in_step) return false;
    }
  }
  return true;
}

/// Places the jobs from the most urgent to the least. A launch stays open for more jobs until
/// another must wait for it, and then takes on whatever else is ready for its kernel.
class Scheduler {
 public:
  explicit Scheduler(std::span<const Job> jobs)
      : jobs_(jobs), before_(find_dependencies(jobs)), states_(jobs.size()) {
    for (int job = static_cast<int>(jobs.size()) - 1; job >= 0; --job) {
      State& state = states_[job];
      state.unplaced = before_[job].size();
      state.time_to_end += launch_bytes + bytes_of(jobs[job]);
      for (const int earlier : before_[job]) {
        states_[earlier].successors.push_back(job);
        states_[earlier].time_to_end = std::max(states_[earlier].time_to_end, state.time_to_end);
      }
      if (state.unplaced == 0) make_ready(job);
    }
  }

  std::vector<Launch> run() {
    std::vector<int> order(jobs_.size());
    std::iota(order.begin(), order.end(), 0);
    std::ranges::sort(order, {}, [&](int job) { return urgency(job); });
    for (const int job : order) {
      if (!states_[job].is_placed) place(job);
    }
    while (!open_.empty()) close(open_.begin()->first);
    return std::move(closed_);
  }

 private:
  using Urgency = std::pair<int64_t, int>;

  struct State {
    std::vector<int> successors;
    size_t unplaced = 0;
    /// Along the longest path from the job's start.
    int64_t time_to_end = 0;
    bool is_placed = false;
    /// Its place among the closed launches, once it has one.
    int launch = -1;
  };

  struct OpenLaunch {
    std::vector<Chain> chains;
    int64_t bytes = 0;
  };

  Urgency urgency(int job) const { return {-states_[job].time_to_end, job}; }
  int number(const Job* job) const { return static_cast<int>(job - jobs_.data()); }
  void make_ready(int job) { ready_[jobs_[job].joint_kernel].insert(urgency(job)); }
  bool is_open(int job) const { return states_[job].is_placed && states_[job].launch < 0; }

  void place(int job) {
    const void* kernel = jobs_[job].joint_kernel;
    ready_[kernel].erase(urgency(job));
    for (const int earlier : before_[job]) {
      if (is_open(earlier) && jobs_[earlier].joint_kernel != kernel)
        close(jobs_[earlier].joint_kernel);
    }
    const size_t longest = kernel == nullptr ? 1 : most_chain_bytes / jobs_[job].program.size();
    if (!try_add(job, longest)) {
      close(kernel);
      try_add(job, longest);
    }
    if (kernel == nullptr) close(kernel);
  }

  /// Adds the job to its kernel's open launch, behind the chains that it depends on.
  bool try_add(int job, size_t longest) {
    const Job& added = jobs_[job];
    OpenLaunch& launch = open_[added.joint_kernel];
    Chain awaited;
    for (const int earlier : before_[job]) {
      if (!is_open(earlier)) continue;
      if (jobs_[earlier].joint_kernel != added.joint_kernel) return false;
      awaited.push_back(&jobs_[earlier]);
    }
    const auto is_awaited = [&](const Chain& chain) {
      return std::ranges::find_first_of(chain, awaited) != chain.end();
    };
    Chain chain;
    for (const Chain& part : launch.chains | std::views::filter(is_awaited)) {
      chain.insert(chain.end(), part.begin(), part.end());
    }
    const bool has_room =
        launch.chains.empty() || launch.bytes + bytes_of(added) <= full_launch_bytes;
    if (chain.size() >= longest || (chain.empty() && !has_room)) return false;
    if (!std::ranges::all_of(chain, [&](const Job* j) { return follows_by_block(*j, added); })) {
      return false;
    }
    chain.push_back(&added);
    std::erase_if(launch.chains, is_awaited);
    launch.chains.push_back(std::move(chain));
    launch.bytes += bytes_of(added);
    states_[job].is_placed = true;
    for (const int later : states_[job].successors) {
      if (--states_[later].unplaced == 0) make_ready(later);
    }
    return true;
  }

  /// Takes on the jobs that are ready, as far as that makes the launch no longer.
  void fill(const void* kernel) {
    size_t longest = 1;
    for (const Chain& chain : open_[kernel].chains) longest = std::max(longest, chain.size());
    std::set<Urgency>& ready = ready_[kernel];
    for (auto next = ready.begin();
         next != ready.end() && open_[kernel].bytes < full_launch_bytes;) {
      next = try_add(next->second, longest) ? ready.erase(next) : std::next(next);
    }
  }

  void close(const void* kernel) {
    if (kernel != nullptr && !open_[kernel].chains.empty()) fill(kernel);
    Launch launch = {.chains = std::move(open_.extract(kernel).mapped().chains)};
    if (launch.chains.empty()) return;
    std::set<int, std::greater<>> awaited;
    for (const Job* job : std::views::join(launch.chains)) {
      for (const int earlier : before_[number(job)]) awaited.insert(states_[earlier].launch);
    }
    awaited.erase(-1);
    const auto own = static_cast<int>(closed_.size());
    for (const Job* job : std::views::join(launch.chains)) states_[number(job)].launch = own;

    Ancestors ancestors;
    for (const int earlier : awaited) {
      const size_t distance = own - earlier;
      if (distance < ancestors.size() && ancestors[distance]) continue;
      launch.after.push_back(earlier);
      ancestors |= ancestors_[earlier] << distance;
    }
    ancestors_.push_back(ancestors.set(0));
    closed_.push_back(std::move(launch));
  }

  /// Bit i is set if a launch waits, however indirectly, for the one i places before it.
  using Ancestors = std::bitset<4096>;

  std::span<const Job> jobs_;
  std::vector<std::vector<int>> before_;
  std::vector<State> states_;
  /// These two go by the joint kernel.
  std::map<const void*, std::set<Urgency>> ready_;
  std::map<const void*, OpenLaunch> open_;
  std::vector<Launch> closed_;
  std::vector<Ancestors> ancestors_;
};

}  // namespace

std::vector<Launch> schedule(std::span<const Job> jobs) { return Scheduler(jobs).run(); }

}  // namespace tapegrad::kernels::gpu
