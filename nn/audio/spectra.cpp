#include "tapegrad/nn/audio/spectra.h"

#include <numbers>

#include "autograd/ops/elementwise.h"
#include "kernels/checks.h"
#include "nn/audio/spectra_grid.h"
#include "tapegrad/autograd/ops.h"
#include "tapegrad/autograd/tape.h"

namespace tapegrad::nn {
namespace {

constexpr double loudness_power = 0.4;

/// The magnitudes to this power.
Tensor magnitudes_to(double power, const Tensor& levels) {
  return record_elementwise({.function = Function::exp, .p = power, .name = "exp"}, levels);
}

Tensor turn_error(const Tensor& output, const Tensor& target) {
  return record_elementwise({.function = Function::angular_error, .name = "phase_loss"}, output,
                            target);
}

}  // namespace

void check_spectra(const char* op, const Spectra& spectra, const Tensor& like) {
  const kernels::Check check(op);
  for (const Tensor& part : {like, spectra.levels, spectra.time_turns, spectra.frequency_turns,
                             spectra.doubts.defined() ? spectra.doubts : like}) {
    check.floats("each part of the spectra", part.array(), 3);
    check.that(part.shape() == like.shape(), "the spectra must all be {}, but one is {}",
               like.shape(), part.shape());
  }
}

Spectra Spectra::of(const Tensor& waves, int64_t hop) {
  const kernels::Check check("Spectra::of");
  check.floats("the waves", waves.array(), 2);
  check.that(hop >= 1 && waves.size(1) > 0 && waves.size(1) % hop == 0,
             "the waves must be (N, a multiple of the hop {}), but are {}", hop, waves.shape());
  const NoGrad no_grad;
  const int64_t frames = waves.size(1) / hop;
  // With one frame more at the start, from which the first one turns.
  const Tensor z = stft(pad(waves, {hop, 0}), spectra_stft(hop)).transpose(1, 2);
  const Tensor sizes = Tensor(kernels::magnitude(z.array())).narrow(1, 1, frames);
  const Tensor phases = atan2(z.select(3, 1), z.select(3, 0));
  const Tensor now = phases.narrow(1, 1, frames);
  const Tensor across = full_like(now, -std::numbers::pi);
  kernels::elementwise_into({.function = Function::combine, .q = -1}, now.slice(2, 1).array(),
                            now.slice(2, 0, -1).array(), {across.slice(2, 1).array(), true});
  // -120 dB is as good as silence.
  const Tensor levels = record_elementwise(
      {.function = Function::log, .p = 1 / full_scale(hop), .q = 1e-6, .name = "log"}, sizes);
  return {levels, now - phases.narrow(1, 0, frames) - own_turns(now), across};
}

Tensor Spectra::loudness() const { return magnitudes_to(loudness_power, levels); }

Tensor loudness_loss(const Spectra& output, const Spectra& target) {
  check_spectra("loudness_loss", output, target.levels);
  return mean(record_elementwise(
      {.function = Function::exponential_error, .p = loudness_power, .name = "loudness_loss"},
      output.levels, target.levels));
}

Tensor phase_loss(const Spectra& output, const Spectra& target) {
  for (const Spectra& each : {output, target}) check_spectra("phase_loss", each, target.levels);
  const Tensor weights = magnitudes_to(0.6, target.levels);
  Tensor misses = turn_error(output.time_turns, target.time_turns) +
                  turn_error(output.frequency_turns, target.frequency_turns);
  if (output.doubts.defined()) {
    const Tensor misjudged =
        record_elementwise({.function = Function::squared_error, .name = "phase_loss"},
                           output.doubts, misses.detach());
    misses = weighted_sum(1, misses, 0.25, misjudged);
  }
  // Each sample is weighed on its own, so that it does not matter how a batch is split.
  return mean(mean(weights * misses, {1, 2}) / (mean(weights, {1, 2}) + 1e-3));
}

}  // namespace tapegrad::nn
