#include "core/crew.h"

#include <linux/futex.h>
#include <omp.h>
#include <sched.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <algorithm>
#include <climits>

namespace tapegrad {
namespace {

using Clock = std::chrono::steady_clock;

/// Spinning saves a wake-up, but on a shared core it uses up the thread's turn. So a thread spins
/// for about as long as it has just worked.
Clock::duration spin_time(Clock::duration worked) {
  using namespace std::chrono_literals;
  return std::clamp<Clock::duration>(worked, 50us, 1ms);
}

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

void Crew::Counter::wait_while(uint32_t value, std::chrono::nanoseconds spin) {
  for (const auto end = Clock::now() + spin; value_ == value && Clock::now() < end;) relax();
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
  const auto start = Clock::now();
  job(0);
  job_ = nullptr;
  const auto spin = spin_time(Clock::now() - start);
  while (const uint32_t count = helpers_at_work_.value()) helpers_at_work_.wait_while(count, spin);
}

void Crew::help(int thread, uint32_t seen) {
  take_place(thread);
  for (Clock::duration worked = {};;) {
    jobs_posted_.wait_while(seen, spin_time(worked));
    const auto start = Clock::now();
    seen = jobs_posted_.value();
    if (is_dismissed_) return;
    helpers_at_work_.add(1);
    if (const Job* job = job_; job != nullptr && thread < threads_) (*job)(thread);
    helpers_at_work_.add(-1);
    // A small kernel among large ones does not make it impatient.
    worked += (Clock::now() - start - worked) / 8;
  }
}

}  // namespace tapegrad
