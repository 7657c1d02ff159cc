#pragma once

#include <array>

#include "tapegrad/autograd/ops/stft.h"

namespace tapegrad::nn {

/// Sound in a form that a network learns in minutes. A phase is all but random, yet its change from
/// a neighbour follows from the sound's pitch and timing. Each part is (N, frames, 2 * hop + 1), of
/// an STFT whose windows are four hops long.
struct Spectra {
  /// Of waves (N, frames * hop). It is not recorded.
  static Spectra of(const Tensor& waves, int64_t hop);

  /// Magnitudes on a scale that is about that of loudness.
  Tensor loudness() const;

  /// The logarithm of the magnitude. A full-scale tone has about -0.7.
  Tensor levels = {};
  /// How far the phase has turned since the frame before, beyond the bin's own frequency.
  Tensor time_turns = {};
  /// How far it has turned since the bin below, beyond what a click in the frame's middle does.
  Tensor frequency_turns = {};
  /// By how much a network expects to miss the turns, as 1 minus the cosine. Where that is as much
  /// as for noise, noise is what it has heard. Real spectra have none.
  Tensor doubts = {};
};

/// The mean squared error of the loudness.
Tensor loudness_loss(const Spectra& output, const Spectra& target);
/// One minus the cosine of the turns' errors, where loud bins count more, plus a little of the
/// squared error of the doubts. A guess gives 1.
Tensor phase_loss(const Spectra& output, const Spectra& target);

/// Turns the spectra of one clip's channels into sound, block by block and without seams. Each
/// frame gets the phases that best fit its turns (Masuyama et al. 2023), and then a few rounds of
/// Griffin-Lim reconcile the frames.
class Synthesiser {
 public:
  static constexpr int64_t rounds = 8;
  /// How many frames at either end of a block are changed by the block's ending there.
  static constexpr int64_t context_frames = 3 * (rounds + 2);

  /// Gives (channels, frames * hop) on the CPU, for a block that starts at frame `first` of the
  /// clip. Its first `known` frames must have been in the block before, and keep their phases.
  Tensor operator()(const Spectra& block, int64_t first = 0, int64_t known = 0);

 private:
  std::array<Tensor, 3> noise_;
  /// (channels, frames, bins, 2) of the latest block, each pair of a length up to 1.
  Tensor phases_;
  int64_t first_ = 0;
};

}  // namespace tapegrad::nn
