#pragma once

#include <numbers>

#include "tapegrad/autograd/ops/arithmetic.h"
#include "tapegrad/autograd/ops/factories.h"
#include "tapegrad/autograd/ops/index.h"
#include "tapegrad/autograd/ops/unary.h"
#include "tapegrad/nn/audio/spectra.h"

// What the analysis and the synthesis of Spectra agree on.

namespace tapegrad::nn {

inline StftOptions spectra_stft(int64_t hop) {
  return {.n_fft = 4 * hop, .hop = hop, .pad_mode = PadMode::constant};
}

/// The magnitude whose level is 0.
inline double full_scale(int64_t hop) { return 2 * static_cast<double>(hop); }

/// What each bin of `like` (..., bins) turns by in a hop: a quarter turn more than the one below.
inline Tensor own_turns(const Tensor& like) {
  const Tensor turns = arange(like.size(-1), like.options()) / 4;
  return (turns - floor(turns)) * (2 * std::numbers::pi);
}

/// Noise repeats after this many frames, which is too long to hear, so that a graph can hold it.
inline constexpr int64_t noise_frames = 512;

/// Frames [first, first + count) of `noise` (..., noise_frames, values), which goes round.
inline Tensor looped(const Tensor& noise, int64_t first, int64_t count) {
  const int64_t start = first % noise_frames;
  const Tensor rounds = arange(start, start + count, noise.options()) / noise_frames;
  return index_select(noise, -2, ((rounds - floor(rounds)) * noise_frames).to(int64));
}

/// What the phases of a block are found from. Each is (channels, frames, bins).
struct PhaseCues {
  Tensor sizes;
  /// Whole turns, with what Spectra leave out.
  Tensor time_turns;
  Tensor frequency_turns;
  /// Phases (1, frames, bins, 2) that a bin is drawn to, `holds` times as hard as by its turn.
  Tensor anchors;
  Tensor holds;
};

/// A phase whose pulls all but cancel stays short, since its direction is mostly rounding error.
inline constexpr float least_square = 0.25F;

/// The phases (N, frames, bins, 2) of N clips, while a Tracer listens.
Tensor traced_phases(const PhaseCues& cues);

/// Fails unless each part has the shape of `like`.
void check_spectra(const char* op, const Spectra& spectra, const Tensor& like);

}  // namespace tapegrad::nn
