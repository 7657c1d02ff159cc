#include "core/parallel.h"

#include <omp.h>

#include <algorithm>
#include <atomic>
#include <cmath>
#include <exception>
#include <vector>

#include "core/check.h"
#include "core/crew.h"
#include "core/machine.h"
#include "core/subnormals.h"
#include "tapegrad/core/threads.h"

namespace tapegrad {
namespace {

constexpr int max_threads = 1024;
// Below this many operations, waking a thread costs more than it saves.
constexpr double work_per_thread = 16384;
constexpr double tasks_per_thread = 16;

thread_local int chosen_threads = 0;
thread_local bool is_sharing_work = false;

/// One thread's tasks. It takes them from the front, and so meets the data that the last kernel
/// left in its cache. Threads that have run out take them from the end.
struct alignas(64) Queue {
  bool claim() { return left > 0 && left-- > 0; }

  std::atomic<int64_t> left;
  std::atomic<int64_t> end;
};

double worth_of(int64_t count, int64_t cost) {
  return static_cast<double>(count) * static_cast<double>(cost) / work_per_thread;
}

}  // namespace

int available_cores() {
  static const int cores = [] {
    const double quota = std::ceil(cpu_quota().value_or(max_threads));
    return std::clamp(omp_get_max_threads(), 1, static_cast<int>(quota));
  }();
  return cores;
}

int num_threads() { return chosen_threads > 0 ? chosen_threads : available_cores(); }

void set_num_threads(int count) {
  require(count >= 0 && count <= max_threads, "set_num_threads: takes 0 to {} threads, but got {}",
          max_threads, count);
  chosen_threads = count;
}

int worthwhile_threads(int64_t count, int64_t cost) {
  const double worth = worth_of(count, cost);
  if (worth < 2 || is_sharing_work || omp_in_parallel() != 0) return 1;
  return static_cast<int>(std::min({worth, static_cast<double>(count), 1.0 * num_threads()}));
}

int64_t worthwhile_tasks(int64_t count, int64_t cost) {
  const int threads = worthwhile_threads(count, cost);
  if (threads == 1) return 1;
  const double each = std::clamp(worth_of(count, cost) / (2 * threads), 1.0, tasks_per_thread);
  return std::min(count, threads * static_cast<int64_t>(each));
}

void for_tasks(int64_t count, int threads, LoopBody body) {
  if (threads == 1 || count <= 1 || is_sharing_work) {
    const FlushSubnormals flush;
    for (int64_t task = 0; task < count; ++task) body(task, 0);
    return;
  }
  std::vector<Queue> queues(threads);
  for (int thread = 0; thread < threads; ++thread) {
    queues[thread].end = share(count, threads, thread + 1);
    queues[thread].left = queues[thread].end - share(count, threads, thread);
  }
  std::exception_ptr failure;
  std::atomic_flag has_failed;
  const auto take_tasks = [&](int thread) {
    const FlushSubnormals flush;
    is_sharing_work = true;
    try {
      for (int64_t task = share(count, threads, thread); queues[thread].claim(); ++task) {
        body(task, thread);
      }
      for (int i = 1; i < threads; ++i) {
        Queue& other = queues[(thread + i) % threads];
        while (other.claim()) body(--other.end, thread);
      }
    } catch (...) {
      if (!has_failed.test_and_set()) failure = std::current_exception();
    }
    is_sharing_work = false;
  };
  thread_local Crew crew;
  crew.run(threads, std::cref(take_tasks));
  if (failure) std::rethrow_exception(failure);
}

void parallel_for(int64_t count, int64_t cost, LoopBody body) {
  if (count <= 0) return;
  const int64_t tasks = worthwhile_tasks(count, cost);
  if (tasks == 1) {
    const FlushSubnormals flush;
    body(0, count);
    return;
  }
  for_tasks(tasks, worthwhile_threads(count, cost), [&](int64_t task, int64_t /*thread*/) {
    body(share(count, tasks, task), share(count, tasks, task + 1));
  });
}

}  // namespace tapegrad
