// Which noise levels a sampler visits. Diffusers' schedulers differ in small ways, and a model's
// config must mean here what it means there, so those differences are kept.

#include "nn/diffusion/spacing.h"

#include <algorithm>
#include <array>
#include <cmath>

#include "core/check.h"

namespace tapegrad {
namespace {

/// Falling positions among `count` training levels.
std::vector<double> positions(int64_t count, const SamplerOptions& options) {
  const Spacing spacing = spacing_of(options);
  // DPM-Solver++ lays out one point more, and leaves out the lowest.
  const bool has_spare = options.sampler == Sampler::dpmpp_2m && options.steps < count;
  const int64_t points = options.steps + (has_spare ? 1 : 0);
  const bool is_whole = is_discrete(options.sampler) || options.sampler == Sampler::dpmpp_2m;
  const auto last = static_cast<double>(count - 1);

  std::vector<double> result;
  for (int64_t step = 0; step < options.steps; ++step) {
    const int64_t point = points - 1 - step;
    double position = 0;
    if (spacing == Spacing::trailing) {
      const auto left = static_cast<double>(count * (options.steps - step));
      position = std::nearbyint(left / static_cast<double>(options.steps)) - 1;
    } else if (spacing == Spacing::leading) {
      const int64_t stride = count / points;
      position = static_cast<double>(point * stride) + static_cast<double>(options.steps_offset);
    } else if (points > 1) {
      position = last / static_cast<double>(points - 1) * static_cast<double>(point);
    }
    result.push_back(std::clamp(is_whole ? std::nearbyint(position) : position, 0.0, last));
  }
  return result;
}

/// Pure noise has no finite sigma; this one has a squared signal of 2^-24.
double finite_sigma(const NoiseLevel& level) { return level.signal > 0 ? level.sigma() : 4096; }

NoiseLevel level_of_sigma(double timestep, double sigma) {
  const double signal = 1 / std::hypot(1.0, sigma);
  return {timestep, signal, sigma * signal};
}

NoiseLevel level_at(const NoiseSchedule& schedule, double position) {
  const NoiseLevel& low = schedule.levels()[static_cast<size_t>(position)];
  const NoiseLevel& high = schedule.levels()[static_cast<size_t>(std::ceil(position))];
  const double share = position - std::floor(position);
  const double timestep = std::lerp(low.timestep, high.timestep, share);
  if (schedule.objective() == Objective::flow) {
    const double spread = std::lerp(low.spread, high.spread, share);
    return {timestep, 1 - spread, spread};
  }
  return level_of_sigma(timestep, std::lerp(finite_sigma(low), finite_sigma(high), share));
}

/// Interpolates in log sigma.
double timestep_of(const std::vector<NoiseLevel>& all, double sigma) {
  const auto high = std::find_if(all.begin() + 1, all.end() - 1, [&](const NoiseLevel& level) {
    return finite_sigma(level) > sigma;
  });
  const NoiseLevel& low = *(high - 1);
  const double share =
      std::log(sigma / finite_sigma(low)) / std::log(finite_sigma(*high) / finite_sigma(low));
  return low.timestep + std::clamp(share, 0.0, 1.0);
}

/// The noisiest level that a sampler may visit, if it would start at `first`. Without clipping,
/// nothing undoes an error that is magnified, so it starts where Karras et al. 2022 do.
size_t last_usable(const NoiseSchedule& schedule, const SamplerOptions& sampler,
                   const NoiseLevel& first) {
  const auto& all = schedule.levels();
  size_t last = all.size() - 1;
  if (sampler.clip_sample || !magnifies_errors(schedule.objective(), first)) return last;
  while (last > 0 && all[last].sigma() > 80) --last;
  return last;
}

/// Karras et al. 2022.
void respace_as_karras(std::vector<NoiseLevel>& levels, const NoiseSchedule& schedule,
                       const SamplerOptions& sampler) {
  require(schedule.objective() != Objective::flow,
          "denoise: Karras sigmas do not apply to a flow model");
  constexpr double rho = 7;
  const bool is_dpm = sampler.sampler == Sampler::dpmpp_2m;
  const auto& all = schedule.levels();
  const double high = std::pow(
      finite_sigma(is_dpm ? all[last_usable(schedule, sampler, all.back())] : levels.front()),
      1 / rho);
  const double low = std::pow(finite_sigma(is_dpm ? all.front() : levels.back()), 1 / rho);
  // A cosine schedule's sigmas are so far apart at its end that whole timesteps would collide.
  const bool rounds = is_dpm && schedule.options().beta_schedule != BetaSchedule::cosine;
  const auto intervals = static_cast<double>(std::max<size_t>(levels.size() - 1, 1));
  for (size_t i = 0; i < levels.size(); ++i) {
    const double sigma = std::pow(std::lerp(high, low, static_cast<double>(i) / intervals), rho);
    const double timestep = timestep_of(all, sigma);
    levels[i] = level_of_sigma(rounds ? std::nearbyint(timestep) : timestep, sigma);
  }
}

}  // namespace

std::string to_string(Spacing spacing) {
  return std::array{"leading", "trailing", "linspace"}.at(static_cast<size_t>(spacing));
}

std::vector<NoiseLevel> sampling_levels(const NoiseSchedule& schedule,
                                        const SamplerOptions& sampler) {
  const auto& all = schedule.levels();
  require(sampler.steps >= 1 && sampler.steps <= std::ssize(all),
          "denoise: steps must be from 1 to the schedule's {}, but is {}", all.size(),
          sampler.steps);
  const bool discrete = is_discrete(sampler.sampler);
  std::vector<NoiseLevel> levels;
  const std::vector<double> places = positions(std::ssize(all), sampler);
  const auto last =
      static_cast<double>(last_usable(schedule, sampler, level_at(schedule, places[0])));
  for (double position : places) {
    position = std::min(position, last);
    levels.push_back(discrete ? all[static_cast<size_t>(position)] : level_at(schedule, position));
  }
  if (sampler.use_karras_sigmas && !discrete) respace_as_karras(levels, schedule, sampler);
  const bool ends_clean = sampler.sampler != Sampler::ddim || sampler.set_alpha_to_one;
  levels.push_back(ends_clean ? NoiseLevel{} : all.front());
  return levels;
}

}  // namespace tapegrad
