#include "train/loop/pace.h"

#include <algorithm>
#include <numeric>

#include "core/check.h"
#include "tapegrad/train/fit.h"

namespace tapegrad::train {

int64_t steps_within(double seconds, double each) {
  return static_cast<int64_t>(std::clamp(0.93 * seconds / std::max(each, 1e-6), 1.0, 1e15));
}

Pace::Pace(std::optional<double> budget_seconds)
    : window_(budget_seconds ? std::min(*budget_seconds / 12, 30.0) : 2) {}

void Pace::add(double seconds) { laps_.push_back(seconds); }

bool Pace::is_settled() const {
  return laps_.size() >= 3 && std::reduce(laps_.begin(), laps_.end()) >= window_;
}

// The first steps also fill the caches and the allocator.
double Pace::seconds() const {
  const auto warm = laps_.begin() + ((std::ssize(laps_) + 1) / 3);
  return std::reduce(warm, laps_.end()) / static_cast<double>(laps_.end() - warm);
}

std::string duration_text(double seconds) {
  if (seconds < 90) return text("{:.2g} seconds", seconds);
  if (seconds < 90 * 60) return text("{:.2g} minutes", seconds / 60);
  return text("{:.1f} hours", seconds / 3600);
}

}  // namespace tapegrad::train
