#pragma once

#include "tapegrad/nn/diffusion/sampler.h"

namespace tapegrad {

/// How often each step is taken where there is a mask.
inline constexpr int rounds_under_a_mask = 5;

/// Whether the sampler keeps to whole training timesteps.
constexpr bool is_discrete(Sampler sampler) {
  return sampler == Sampler::ddpm || sampler == Sampler::ddim;
}

/// Whether the model's error would drown the data. The data is (x - spread * noise) /
/// signal, so an error in the predicted noise grows by sigma: 157 times at the end of the linear
/// schedule, but 20,000 times at that of the cosine.
inline bool magnifies_errors(Objective objective, const NoiseLevel& level) {
  return objective == Objective::noise && level.sigma() > 200;
}

/// Whether the predicted data is held within its range, on a way that starts at `first`.
inline bool clips(const SamplerOptions& options, Objective objective, const NoiseLevel& first) {
  return options.clip_sample &&
         (is_discrete(options.sampler) || magnifies_errors(objective, first));
}

constexpr Spacing spacing_of(const SamplerOptions& options) {
  return options.timestep_spacing.value_or(is_discrete(options.sampler) ? Spacing::leading
                                                                        : Spacing::linspace);
}

}  // namespace tapegrad
