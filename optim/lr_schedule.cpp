#include "tapegrad/optim/lr_schedule.h"

#include <algorithm>
#include <cmath>
#include <numbers>

#include "core/check.h"

namespace tapegrad::optim {
namespace {

void require_count(const char* op, const char* name, int64_t count, int64_t least) {
  require(count >= least, "{}: {} must be at least {}, but is {}", op, name, least, count);
}

void require_share(const char* op, const char* name, double share) {
  require(share >= 0 && share <= 1, "{}: {} must be from 0 to 1, but is {}", op, name, share);
}

double warmed(const char* op, int64_t step, int64_t warmup) {
  require_count(op, "the step", step, 0);
  return step < warmup ? static_cast<double>(step + 1) / static_cast<double>(warmup) : 1;
}

/// `curve` falls from 1 to 0 as the decay's progress goes from 0 to 1.
LrSchedule decaying(const char* op, int64_t steps, const DecayOptions& options,
                    double (*curve)(double)) {
  require_count(op, "steps", steps, 1);
  require_count(op, "warmup", options.warmup, 0);
  require_share(op, "hold", options.hold);
  require_share(op, "floor", options.floor);
  const auto end = static_cast<double>(steps);
  const double start = std::max(static_cast<double>(options.warmup), options.hold * end);
  return [=](int64_t step) {
    const double past = static_cast<double>(step) - start;
    const double progress = std::clamp(past / std::max(end - start, 1.0), 0.0, 1.0);
    return warmed(op, step, options.warmup) * std::lerp(options.floor, 1.0, curve(progress));
  };
}

/// gamma to the power of how many drops a step has behind it.
LrSchedule dropping(const char* op, double gamma, std::function<int64_t(int64_t)> drops) {
  require(gamma >= 0 && std::isfinite(gamma), "{}: gamma must be at least 0, but is {}", op, gamma);
  return [op, gamma, drops = std::move(drops)](int64_t step) {
    require_count(op, "the step", step, 0);
    return std::pow(gamma, static_cast<double>(drops(step)));
  };
}

}  // namespace

LrSchedule constant_lr(int64_t warmup) {
  require_count("constant_lr", "warmup", warmup, 0);
  return [=](int64_t step) { return warmed("constant_lr", step, warmup); };
}

LrSchedule linear_lr(int64_t steps, const DecayOptions& options) {
  return decaying("linear_lr", steps, options, [](double progress) { return 1 - progress; });
}

LrSchedule cosine_lr(int64_t steps, const DecayOptions& options) {
  return decaying("cosine_lr", steps, options,
                  [](double progress) { return (1 + std::cos(std::numbers::pi * progress)) / 2; });
}

LrSchedule step_lr(int64_t period, double gamma) {
  require_count("step_lr", "period", period, 1);
  return dropping("step_lr", gamma, [=](int64_t step) { return step / period; });
}

LrSchedule multi_step_lr(std::vector<int64_t> milestones, double gamma) {
  return dropping("multi_step_lr", gamma, [milestones = std::move(milestones)](int64_t step) {
    return std::ranges::count_if(milestones, [&](int64_t milestone) { return milestone <= step; });
  });
}

LrSchedule exponential_lr(double gamma) {
  return dropping("exponential_lr", gamma, [](int64_t step) { return step; });
}

}  // namespace tapegrad::optim
