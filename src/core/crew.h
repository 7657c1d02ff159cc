#pragma once

#include <atomic>
#include <chrono>
#include <cstdint>
#include <functional>
#include <thread>
#include <vector>

namespace tapegrad {

/// Threads that help one owner with its jobs. The owner never waits for a helper to turn up, so a
/// helper whose core another program holds costs no more than its share of the work.
class Crew {
 public:
  /// Does what is left of a job. It must not throw.
  using Job = std::function<void(int thread)>;

  Crew() = default;
  Crew(const Crew&) = delete;
  Crew& operator=(const Crew&) = delete;
  ~Crew();

  /// Calls job(0) here, and job(1) to job(threads - 1) on the helpers that come before that ends.
  void run(int threads, const Job& job);

 private:
  /// A number to wait on. A waiter spins for a moment, as most waits are short, and then sleeps.
  class alignas(64) Counter {
   public:
    uint32_t value() const { return value_; }
    void add(int32_t amount);
    void wait_while(uint32_t value, std::chrono::nanoseconds spin);

   private:
    std::atomic<uint32_t> value_ = 0;
    std::atomic<int> sleepers_ = 0;
  };

  void help(int thread, uint32_t seen);

  Counter jobs_posted_;
  Counter helpers_at_work_;
  std::atomic<const Job*> job_ = nullptr;
  std::atomic<bool> is_dismissed_ = false;
  int threads_ = 0;
  std::vector<std::jthread> helpers_;
};

}  // namespace tapegrad
