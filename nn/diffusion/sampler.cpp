#include "tapegrad/nn/diffusion/sampler.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <utility>

#include "core/check.h"
#include "nn/diffusion/spacing.h"
#include "tapegrad/autograd/ops.h"
#include "tapegrad/kernels/elementwise.h"

namespace tapegrad {
namespace {

double squared(double x) { return x * x; }

/// What a model takes x to be made of.
struct Parts {
  Tensor data;
  Tensor noise;
};

Parts split(Objective objective, const Tensor& x, const Tensor& output, const NoiseLevel& level) {
  const double signal = level.signal;
  const double spread = level.spread;
  switch (objective) {
    case Objective::noise:
      require(signal > 0, "denoise: with zero terminal SNR the noise says nothing about the data");
      return {weighted_sum(1 / signal, x, -spread / signal, output), output};
    case Objective::sample:
      return {output, weighted_sum(1 / spread, x, -signal / spread, output)};
    case Objective::flow: {
      const double scale = 1 / (signal + spread);
      return {weighted_sum(scale, x, -scale * spread, output),
              weighted_sum(scale, x, scale * signal, output)};
    }
    case Objective::velocity:
      break;
  }
  const double scale = 1 / (squared(signal) + squared(spread));
  return {weighted_sum(scale * signal, x, -scale * spread, output),
          weighted_sum(scale * spread, x, scale * signal, output)};
}

/// The variance that the forward process adds on its way from `low` up to `high`.
double added_variance(const NoiseLevel& high, const NoiseLevel& low) {
  return std::max(0.0, squared(high.spread) - squared(high.signal / low.signal * low.spread));
}

/// The steps of one sampler, and what it remembers between them.
class Solver {
 public:
  Solver(Denoiser model, Objective objective, const SamplerOptions& options,
         const SolveOptions& call)
      : model_(std::move(model)), objective_(objective), options_(options), call_(call) {}

  Tensor step(const Tensor& x, const NoiseLevel& from, const NoiseLevel& to) {
    const Parts parts = predict(x, from);
    if (to.spread == 0) return parts.data * to.signal;
    switch (options_.sampler) {
      case Sampler::ddpm:
        return ddpm(x, parts.data, from, to);
      case Sampler::ddim:
        return ddim(parts, from, to);
      case Sampler::heun:
        return heun(parts, from, to);
      case Sampler::dpmpp_2m:
        return dpmpp_2m(x, parts.data, from, to);
      case Sampler::euler:
        break;
    }
    return euler(parts, to);
  }

 private:
  Parts predict(const Tensor& x, const NoiseLevel& level) const {
    const Tensor output = model_(x, full({x.size(0)}, level.timestep, {.device = x.device()}));
    require(output.defined() && output.shape() == x.shape(),
            "denoise: the model must return the shape of x, {}, but returned {}", x.shape(),
            output.array());
    Parts parts = split(objective_, x, output.to(x.dtype()), level);
    if (options_.clip_sample) {
      parts.data = parts.data.clamp(-options_.clip_sample_range, options_.clip_sample_range);
    }
    if (call_.correct) {
      parts.data = call_.correct(parts.data);
      require(parts.data.defined() && parts.data.shape() == x.shape(),
              "solve: correct must return the shape of x, {}, but returned {}", x.shape(),
              parts.data.array());
    }
    return parts;
  }

  Tensor with_noise(const Tensor& x, double variance) {
    if (variance <= 0) return x;
    const Tensor noise = call_.fresh_noise ? call_.fresh_noise() : randn_like(x, call_.random);
    return weighted_sum(1, x, std::sqrt(variance), noise);
  }

  static Tensor euler(const Parts& parts, const NoiseLevel& to) {
    return weighted_sum(to.signal, parts.data, to.spread, parts.noise);
  }

  /// Ho et al. 2020.
  Tensor ddpm(const Tensor& x, const Tensor& data, const NoiseLevel& from, const NoiseLevel& to) {
    const double added = added_variance(from, to);
    const double kept = squared(to.spread / from.spread);
    const Tensor mean = weighted_sum(from.signal / to.signal * kept, x,
                                     to.signal * added / squared(from.spread), data);
    return with_noise(mean, options_.large_variance ? added : added * kept);
  }

  /// Song et al. 2021.
  Tensor ddim(const Parts& parts, const NoiseLevel& from, NoiseLevel to) {
    const double fresh = squared(options_.eta * to.spread / from.spread) * added_variance(from, to);
    to.spread = std::sqrt(std::max(0.0, squared(to.spread) - fresh));
    return with_noise(euler(parts, to), fresh);
  }

  /// Karras et al. 2022. The correction grows with the fall in sigma, and would drown the sample on
  /// the first step from (nearly) pure noise, so such a step stays first order.
  Tensor heun(const Parts& parts, const NoiseLevel& from, const NoiseLevel& to) const {
    Tensor guess = euler(parts, to);
    if (from.sigma() > 100 * std::max(to.sigma(), 1.0)) return guess;
    const Tensor change = predict(guess, to).noise - parts.noise;
    return weighted_sum(1, guess, to.signal * (to.sigma() - from.sigma()) / 2, change);
  }

  /// Lu et al. 2022.
  Tensor dpmpp_2m(const Tensor& x, const Tensor& data, const NoiseLevel& from,
                  const NoiseLevel& to) {
    const double length = std::log(from.sigma() / to.sigma());
    Tensor ahead = data;
    if (last_data_.defined()) {
      const double reach = length / (2 * last_length_);
      ahead = weighted_sum(1 + reach, data, -reach, last_data_);
    }
    last_data_ = data;
    last_length_ = length;
    const double kept = to.spread / from.spread;
    return weighted_sum(kept, x, to.signal - (kept * from.signal), ahead);
  }

  Denoiser model_;
  Objective objective_;
  SamplerOptions options_;
  const SolveOptions& call_;
  Tensor last_data_;
  double last_length_ = 0;
};

void report(const Progress& progress, int64_t done, int64_t steps) {
  if (progress && !progress(done, steps)) throw Cancelled("denoise: cancelled");
}

void check_batch(const char* name, const Tensor& x) {
  require(x.defined() && x.dim() >= 1 && is_floating(x.dtype()),
          "denoise: {} must be floats of shape (N, ...), but is {} {}", name, x.dtype(), x.array());
}

/// Pasting the known part in is not enough, since the rest is decided before it has seen much of
/// that. So each step is taken several times, with fresh noise (Lugmayr et al. 2022).
Tensor inpaint(const Denoiser& model, Objective objective, Tensor x,
               std::span<const NoiseLevel> levels, const SamplerOptions& sampler,
               const DenoiseOptions& options) {
  const Tensor known = options.from.to(x.options());
  const Tensor is_drawn = options.mask.to(x.options()) > 0.5;
  const SolveOptions pasting = {
      .correct = [&](const Tensor& data) { return where(is_drawn, data, known); },
      .random = options.random};
  const auto noised = [&](double signal, const Tensor& data, double spread) {
    return (data * signal) + (randn_like(x, options.random) * spread);
  };
  const int64_t steps = std::ssize(levels) - 1;
  for (int64_t step = 0; step < steps; ++step) {
    const NoiseLevel& from = levels[step];
    const NoiseLevel& to = levels[step + 1];
    for (int round = 0; round < rounds_under_a_mask; ++round) {
      if (round > 0) x = noised(from.signal / to.signal, x, std::sqrt(added_variance(from, to)));
      x = where(is_drawn, x, noised(from.signal, known, from.spread));
      x = solve(model, objective, x, levels.subspan(step, 2), sampler, pasting);
    }
    report(options.progress, step + 1, steps);
  }
  return where(is_drawn, x, known);
}

}  // namespace

std::string to_string(Sampler sampler) {
  return std::array{"ddpm", "ddim", "euler", "heun", "dpmpp-2m"}.at(static_cast<size_t>(sampler));
}

Denoiser guided(Denoiser conditional, Denoiser unconditional, double scale) {
  require(conditional && unconditional, "guided: expected two models, but got an empty function");
  require(std::isfinite(scale), "guided: the scale must be finite, but is {}", scale);
  if (scale == 1) return conditional;
  if (scale == 0) return unconditional;
  return [=](const Tensor& x, const Tensor& timesteps) {
    const Tensor with_class = conditional(x, timesteps).to(x.dtype());
    return weighted_sum(scale, with_class, 1 - scale, unconditional(x, timesteps).to(x.dtype()));
  };
}

Tensor solve(const Denoiser& model, Objective objective, const Tensor& x,
             std::span<const NoiseLevel> levels, const SamplerOptions& sampler,
             const SolveOptions& options) {
  require(model, "denoise: expected a model, but got an empty function");
  check_batch("x", x);
  require(sampler.eta >= 0 && sampler.eta <= 1, "denoise: eta must be from 0 to 1, but is {}",
          sampler.eta);
  require(sampler.clip_sample_range >= 0,
          "denoise: clip_sample_range must not be negative, but is {}", sampler.clip_sample_range);
  SamplerOptions settled = sampler;
  settled.clip_sample = !levels.empty() && clips(sampler, objective, levels.front());
  Solver solver(model, objective, settled, options);
  Tensor result = x;
  const int64_t steps = std::ssize(levels) - 1;
  for (int64_t step = 0; step < steps; ++step) {
    const NoiseLevel& from = levels[step];
    const NoiseLevel& to = levels[step + 1];
    require(to.sigma() >= 0 && to.sigma() <= from.sigma(),
            "denoise: the levels must fall, but sigma goes from {} to {}", from.sigma(),
            to.sigma());
    if (to.sigma() < from.sigma()) result = solver.step(result, from, to);
    report(options.progress, step + 1, steps);
  }
  return result;
}

Tensor denoise(const Denoiser& model, const NoiseSchedule& schedule, const Tensor& noise,
               const SamplerOptions& sampler, const DenoiseOptions& options) {
  check_batch("the noise", noise);
  const std::vector<NoiseLevel> all = sampling_levels(schedule, sampler);
  std::span<const NoiseLevel> levels = all;
  Tensor x = noise;
  if (options.from.defined()) {
    require(options.strength >= 0 && options.strength <= 1,
            "denoise: the strength must be from 0 to 1, but is {}", options.strength);
    require(
        kernels::broadcast_shape("denoise", options.from.shape(), noise.shape()) == noise.shape(),
        "denoise: from {} must broadcast to the noise {}", options.from.shape(), noise.shape());
    const Tensor from = options.from.to(noise.options()).expand(noise.shape());
    if (options.strength == 0) return from.clone();
    const int64_t steps = std::llround(options.strength * static_cast<double>(sampler.steps));
    levels = levels.last(std::max<int64_t>(steps, 1) + 1);
    x = weighted_sum(levels.front().signal, from, levels.front().spread, noise);
  } else if ((sampler.sampler == Sampler::euler || sampler.sampler == Sampler::heun) &&
             spacing_of(sampler) != Spacing::leading) {
    // Diffusers starts these from noise of the first level's spread, rather than from unit noise.
    x = noise * levels.front().spread;
  }
  if (options.mask.defined()) {
    require(options.from.defined(), "denoise: a mask needs data in from");
    return inpaint(model, schedule.objective(), x, levels, sampler, options);
  }
  return solve(
      model, schedule.objective(), x, levels, sampler,
      {.random = options.random, .progress = options.progress, .fresh_noise = options.fresh_noise});
}

}  // namespace tapegrad
