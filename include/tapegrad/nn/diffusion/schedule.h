#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "tapegrad/autograd/tensor.h"
#include "tapegrad/core/random.h"

namespace tapegrad {

/// What a model predicts from `signal * data + spread * noise`.
enum class Objective : uint8_t {
  noise,
  sample,    // the data
  velocity,  // signal * noise - spread * data
  flow,      // noise - data, on a straight path: the betas play no part
};

enum class BetaSchedule : uint8_t { linear, scaled_linear, cosine, sigmoid };

std::string to_string(Objective objective);

struct NoiseScheduleOptions {
  Objective objective = Objective::velocity;
  BetaSchedule beta_schedule = BetaSchedule::cosine;
  int64_t num_train_timesteps = 1000;
  /// The range of every schedule but the cosine.
  double beta_start = 1e-4;
  double beta_end = 0.02;
  /// One beta for each timestep, in place of a named schedule.
  std::vector<double> trained_betas = {};
  /// Rescales the schedule so that its last timestep is pure noise.
  bool zero_terminal_snr = false;
};

/// A point on the way from data to noise, where x = signal * data + spread * noise.
struct NoiseLevel {
  /// What the model is told. It need not be a whole number.
  double timestep = 0;
  double signal = 1;
  double spread = 0;

  double sigma() const { return spread / signal; }
};

/// A model's input and what it should answer. The timesteps are float32, one for each sample.
struct Corrupted {
  Tensor noisy;
  Tensor timesteps;
  Tensor target;
};

/// How data turns into noise, and what a model learns to predict on the way.
class NoiseSchedule {
 public:
  NoiseSchedule() : NoiseSchedule(NoiseScheduleOptions{}) {}
  explicit NoiseSchedule(NoiseScheduleOptions options);

  const NoiseScheduleOptions& options() const { return options_; }
  Objective objective() const { return options_.objective; }
  /// The level of each training timestep, from the cleanest to the noisiest.
  const std::vector<NoiseLevel>& levels() const;

  /// Takes each sample of `clean` (N, ...) to a random level.
  Corrupted corrupt(const Tensor& clean, Random& random = default_random()) const;
  /// The same with the given noise, and int64 indices (N) into levels().
  Corrupted corrupt(const Tensor& clean, const Tensor& noise, const Tensor& indices) const;

  /// The spread of each of the levels that the int64 `indices` name.
  Tensor spreads(const Tensor& indices) const;

  /// Keeps the levels on `device`, so that corrupting data there copies nothing from the host.
  void to(Device device);

 private:
  NoiseScheduleOptions options_;
  std::vector<NoiseLevel> levels_;
  Tensor table_;
};

}  // namespace tapegrad
