#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "tapegrad/core/error.h"
#include "tapegrad/nn/diffusion/schedule.h"

namespace tapegrad {

/// docs/diffusion.md compares them. Only ddpm adds noise, and ddim with an eta.
enum class Sampler : uint8_t { ddpm, ddim, euler, heun, dpmpp_2m };

/// Which of the training timesteps a sampler visits.
enum class Spacing : uint8_t { leading, trailing, linspace };

std::string to_string(Sampler sampler);
std::string to_string(Spacing spacing);

/// How a model is sampled. Each field means what it does in the matching diffusers scheduler.
struct SamplerOptions {
  Sampler sampler = Sampler::dpmpp_2m;
  int64_t steps = 20;
  /// Without one, ddpm and ddim take `leading` and the others `linspace`.
  std::optional<Spacing> timestep_spacing = Spacing::trailing;
  /// Added to the timesteps of `leading`.
  int64_t steps_offset = 0;
  /// Whether euler, heun and dpmpp_2m space their levels evenly in sigma^(1/7).
  bool use_karras_sigmas = false;
  /// Whether ddpm and ddim hold the predicted data within the range. Where a noise model starts
  /// from a sigma above 200, which magnifies its error as much, every sampler does. Without this,
  /// such a model starts from a sigma of 80.
  bool clip_sample = false;
  double clip_sample_range = 1;
  /// Whether ddim ends on clean data, rather than on the first training level.
  bool set_alpha_to_one = true;
  /// Whether ddpm adds the forward process's variance ("fixed_large"), rather than the posterior's.
  bool large_variance = false;
  /// The share of ddpm's fresh noise that ddim adds.
  double eta = 0;
};

/// Any model: its prediction for x (N, ...) at the float32 timesteps (N).
using Denoiser = std::function<Tensor(const Tensor& x, const Tensor& timesteps)>;

/// Hears how much of the work is done, and returns false to cancel the rest.
using Progress = std::function<bool(int64_t done, int64_t total)>;

/// Thrown when a Progress cancels.
class Cancelled : public Error {
 public:
  using Error::Error;
};

struct DenoiseOptions {
  /// Data to start part-way from, which broadcasts to the noise.
  Tensor from = {};
  /// Draws anew where this is above 0.5, to fit the rest of `from`, which is kept. It broadcasts,
  /// too, and usually goes with a strength of 1.
  Tensor mask = {};
  /// The share of the steps that `from` goes through: 0 keeps it, and 1 keeps next to nothing.
  double strength = 0.6;
  /// The source of the noise that ddpm adds, and ddim with an eta.
  Random& random = default_random();
  /// Called after each step.
  Progress progress = {};
  /// Gives that noise in place of `random`, unless there is a mask.
  std::function<Tensor()> fresh_noise = {};
};

/// Turns unit normal `noise` (N, ...) into samples.
Tensor denoise(const Denoiser& model, const NoiseSchedule& schedule, const Tensor& noise,
               const SamplerOptions& sampler = {}, const DenoiseOptions& options = {});

/// Classifier-free guidance: unconditional + scale * (conditional - unconditional).
Denoiser guided(Denoiser conditional, Denoiser unconditional, double scale);

/// The `steps + 1` levels that a sampler visits, from the noisiest to the end.
std::vector<NoiseLevel> sampling_levels(const NoiseSchedule& schedule,
                                        const SamplerOptions& sampler);

struct SolveOptions {
  /// Improves each of the model's guesses at the data, from what else is known about it.
  std::function<Tensor(const Tensor& data)> correct = {};
  /// These are as in DenoiseOptions.
  Random& random = default_random();
  Progress progress = {};
  std::function<Tensor()> fresh_noise = {};
};

/// Takes x from the first of any falling `levels` to the last. The spacing options play no part.
Tensor solve(const Denoiser& model, Objective objective, const Tensor& x,
             std::span<const NoiseLevel> levels, const SamplerOptions& sampler = {},
             const SolveOptions& options = {});

}  // namespace tapegrad
