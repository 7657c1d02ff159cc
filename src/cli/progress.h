#pragma once

#include <chrono>
#include <cstdint>
#include <string>

namespace tapegrad::cli {

/// Prints a line on standard error, above the progress bar if there is one. Any thread may call it.
void say(const std::string& line);

/// Shows on standard error how far some work has got, with its speed and the time left: as a bar on
/// a terminal, and else as a plain line now and then.
class ProgressBar {
 public:
  /// What is counted, as in "step".
  explicit ProgressBar(std::string unit);
  ProgressBar(const ProgressBar&) = delete;
  ProgressBar& operator=(const ProgressBar&) = delete;
  ~ProgressBar();

  /// Call it after each unit of work.
  void show(int64_t done, int64_t total, const std::string& note = {});
  /// A Progress that calls show(), and never cancels.
  auto follower() {
    return [this](int64_t done, int64_t total) {
      show(done, total);
      return true;
    };
  }
  /// Leaves the time so far out of the speed, unless the work has begun.
  void restart_clock() {
    if (counted_ == 0) start_ = Clock::now();
  }

 private:
  using Clock = std::chrono::steady_clock;

  std::string unit_;
  bool is_terminal_;
  int64_t counted_ = 0;
  Clock::time_point start_ = Clock::now();
  Clock::time_point shown_ = start_;
};

}  // namespace tapegrad::cli
