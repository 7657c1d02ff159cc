#include "tapegrad/nn/diffusion/schedule.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <numbers>
#include <utility>

#include "kernels/checks.h"
#include "tapegrad/autograd/ops/arithmetic.h"
#include "tapegrad/autograd/ops/factories.h"
#include "tapegrad/autograd/ops/index.h"
#include "tapegrad/autograd/ops/random.h"

namespace tapegrad {
namespace {

constexpr int64_t max_timesteps = 1'000'000;

/// Nichol and Dhariwal 2021.
double cosine_beta(int64_t t, int64_t count) {
  const auto signal = [&](int64_t at) {
    const double share = static_cast<double>(at) / static_cast<double>(count);
    return std::cos((share + 0.008) / 1.008 * std::numbers::pi / 2);
  };
  return std::min(1 - std::pow(signal(t + 1) / signal(t), 2), 0.999);
}

double beta_at(const NoiseScheduleOptions& options, int64_t t) {
  if (!options.trained_betas.empty()) return options.trained_betas[t];
  const double first = options.beta_start;
  const double last = options.beta_end;
  const double share =
      static_cast<double>(t) / static_cast<double>(options.num_train_timesteps - 1);
  switch (options.beta_schedule) {
    case BetaSchedule::linear:
      return std::lerp(first, last, share);
    case BetaSchedule::scaled_linear:
      return std::pow(std::lerp(std::sqrt(first), std::sqrt(last), share), 2);
    case BetaSchedule::sigmoid:
      return std::lerp(first, last, 1 / (1 + std::exp(6 - (12 * share))));
    case BetaSchedule::cosine:
      break;
  }
  return cosine_beta(t, options.num_train_timesteps);
}

std::vector<NoiseLevel> variance_preserving_levels(const NoiseScheduleOptions& options) {
  std::vector<double> signals;
  double signal = 1;
  for (int64_t t = 0; t < options.num_train_timesteps; ++t) {
    const double beta = beta_at(options, t);
    require(beta > 0 && beta <= 1,
            "NoiseSchedule: betas must be above 0 and at most 1, but that of timestep {} is {}", t,
            beta);
    signal *= std::sqrt(1 - beta);
    signals.push_back(signal);
  }
  const double first = signals.front();
  const double last = signals.back();
  std::vector<NoiseLevel> levels;
  for (double s : signals) {
    // Lin et al. 2023: shift the last signal to 0, and scale the first back to what it was.
    if (options.zero_terminal_snr) s = (s - last) * first / (first - last);
    levels.push_back({static_cast<double>(levels.size()), s, std::sqrt(1 - (s * s))});
  }
  return levels;
}

/// The model is told the share of noise times the count, as in diffusers' flow schedulers.
std::vector<NoiseLevel> straight_levels(int64_t count) {
  std::vector<NoiseLevel> levels;
  for (int64_t t = 1; t <= count; ++t) {
    const double share = static_cast<double>(t) / static_cast<double>(count);
    levels.push_back({static_cast<double>(t), 1 - share, share});
  }
  return levels;
}

void check_clean(const Tensor& clean) {
  require(clean.defined() && clean.dim() >= 1 && is_floating(clean.dtype()),
          "corrupt: the data must be floats of shape (N, ...), but is {} {}", clean.dtype(),
          clean.array());
}

}  // namespace

std::string to_string(Objective objective) {
  return std::array{"noise", "sample", "velocity", "flow"}.at(static_cast<size_t>(objective));
}

NoiseSchedule::NoiseSchedule(NoiseScheduleOptions options) : options_(std::move(options)) {
  if (!options_.trained_betas.empty()) {
    options_.num_train_timesteps = std::ssize(options_.trained_betas);
  }
  const int64_t count = options_.num_train_timesteps;
  require(count >= 2 && count <= max_timesteps,
          "NoiseSchedule: num_train_timesteps must be from 2 to {}, but is {}", max_timesteps,
          count);
  levels_ = objective() == Objective::flow ? straight_levels(count)
                                           : variance_preserving_levels(options_);
  require(objective() != Objective::noise || levels_.back().signal > 0,
          "NoiseSchedule: with zero terminal SNR the noise says nothing about the data; predict "
          "the velocity or the sample");

  std::vector<double> rows;
  for (const NoiseLevel& level : levels_) {
    rows.insert(rows.end(), {level.timestep, level.signal, level.spread});
  }
  table_ = tensor(rows, {count, 3});
}

const std::vector<NoiseLevel>& NoiseSchedule::levels() const {
  require(!levels_.empty(), "NoiseSchedule: this schedule was moved away");
  return levels_;
}

Tensor NoiseSchedule::spreads(const Tensor& indices) const {
  return embedding(indices, table_.to(indices.device())).select(-1, 2);
}

void NoiseSchedule::to(Device device) { table_ = table_.to(device); }

Corrupted NoiseSchedule::corrupt(const Tensor& clean, Random& random) const {
  check_clean(clean);
  const Tensor indices =
      randint(0, std::ssize(levels()), {clean.size(0)}, random, {.device = clean.device()});
  return corrupt(clean, randn_like(clean, random), indices);
}

Corrupted NoiseSchedule::corrupt(const Tensor& clean, const Tensor& noise,
                                 const Tensor& indices) const {
  check_clean(clean);
  require(noise.defined() && noise.shape() == clean.shape(),
          "corrupt: the noise must have the data's shape {}, but has {}", clean.shape(),
          noise.array());
  require(indices.defined() && indices.shape() == Shape{clean.size(0)},
          "corrupt: expected one index for each of {} samples, but got {}", clean.size(0),
          indices.array());

  const kernels::Check check("corrupt");
  check.typed("the noise", noise.array(), clean.dtype(), clean.array());
  check.typed("the indices", indices.array(), int64, clean.array());
  const Tensor rows = embedding(indices, table_.to(clean.device()));
  Shape per_sample = Shape::filled(clean.dim(), 1);
  per_sample[0] = clean.size(0);
  const Tensor signal = rows.select(1, 1).to(clean.dtype()).reshape(per_sample);
  const Tensor spread = rows.select(1, 2).to(clean.dtype()).reshape(per_sample);

  Corrupted result = {clean * signal + noise * spread, rows.select(1, 0).to(float32), noise};
  if (objective() == Objective::sample) result.target = clean;
  if (objective() == Objective::velocity) result.target = noise * signal - clean * spread;
  if (objective() == Objective::flow) result.target = noise - clean;
  return result;
}

}  // namespace tapegrad
