#include "core/crew.h"

#include <linux/futex.h>
#include <omp.h>
#include <sched.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <chrono>
#include <climits>

namespace tapegrad {
namespace {

/// Longer than most gaps between kernels, and far shorter than a turn on a shared core.
constexpr std::chrono::microseconds spin_time(100);

void relax() {
#if defined(__x86_64__)
  __builtin_ia32_pause();
#elif defined(__aarch64__)
  asm volatile("yield");
#endif
}

/// Under OMP_PROC_BIND, OpenMP has pinned the owner, whose one core a helper would inherit.
void take_place(int thread) {
  if (omp_get_num_places() == 0) return;
  const int place = thread % omp_get_num_places();
  std::vector<int> ids(omp_get_place_num_procs(place));
  omp_get_place_proc_ids(place, ids.data());
  cpu_set_t cpus = {};
  for (const int id : ids) CPU_SET(id, &cpus);
  sched_setaffinity(0, sizeof cpus, &cpus);
}

}  // namespace

void Crew::Counter::add(int32_t amount) {
  value_ += amount;
  if (sleepers_ > 0) syscall(SYS_futex, &value_, FUTEX_WAKE_PRIVATE, INT_MAX);
}

void Crew::Counter::wait_while(uint32_t value) {
  using Clock = std::chrono::steady_clock;
  for (const auto end = Clock::now() + spin_time; value_ == value && Clock::now() < end;) relax();
  while (value_ == value) {
    ++sleepers_;
    syscall(SYS_futex, &value_, FUTEX_WAIT_PRIVATE, value, nullptr);
    --sleepers_;
  }
}

Crew::~Crew() {
  is_dismissed_ = true;
  jobs_posted_.add(1);
}

void Crew::run(int threads, const Job& job) {
  for (int next = static_cast<int>(helpers_.size()) + 1; next < threads; ++next) {
    helpers_.emplace_back(&Crew::help, this, next, jobs_posted_.value());
  }
  threads_ = threads;
  job_ = &job;
  jobs_posted_.add(1);
  job(0);
  job_ = nullptr;
  while (const uint32_t count = helpers_at_work_.value()) helpers_at_work_.wait_while(count);
}

void Crew::help(int thread, uint32_t seen) {
  take_place(thread);
  while (true) {
    jobs_posted_.wait_while(seen);
    seen = jobs_posted_.value();
    if (is_dismissed_) return;
    helpers_at_work_.add(1);
    if (const Job* job = job_; job != nullptr && thread < threads_) (*job)(thread);
    helpers_at_work_.add(-1);
  }
}

}  // namespace tapegrad
