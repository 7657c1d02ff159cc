#include "tapegrad/nn/audio/spectra.h"

#include <numbers>

#include "kernels/checks.h"
#include "nn/audio/spectra_grid.h"
#include "tapegrad/autograd/ops.h"
#include "tapegrad/autograd/tape.h"

namespace tapegrad::nn {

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
  const Tensor across = zeros_like(now);
  across.slice(2, 1).copy_(now.slice(2, 1) - now.slice(2, 0, -1));
  // -120 dB is as good as silence.
  return {log((sizes / full_scale(hop)) + 1e-6), now - phases.narrow(1, 0, frames) - own_turns(now),
          across - std::numbers::pi};
}

Tensor Spectra::loudness() const { return exp(0.4 * levels); }

Tensor loudness_loss(const Spectra& output, const Spectra& target) {
  check_spectra("loudness_loss", output, target.levels);
  return mse_loss(output.loudness(), target.loudness());
}

Tensor phase_loss(const Spectra& output, const Spectra& target) {
  for (const Spectra& each : {output, target}) check_spectra("phase_loss", each, target.levels);
  const Tensor weights = exp(0.6 * target.levels);
  Tensor misses = weighted_sum(-0.5, cos(output.time_turns - target.time_turns), -0.5,
                               cos(output.frequency_turns - target.frequency_turns)) +
                  1;
  if (output.doubts.defined())
    misses = weighted_sum(1, misses, 0.25, square(output.doubts - misses.detach()));
  // Each sample is weighed on its own, so that it does not matter how a batch is split.
  return mean(mean(weights * misses, {1, 2}) / (mean(weights, {1, 2}) + 1e-3));
}

}  // namespace tapegrad::nn
