#pragma once

#include "kernels/cpu/effects/circuit.h"
#include "tapegrad/kernels/gradient.h"

// A WaveNet over a batch of float32 sound (N, T), in row-major arrays. One thread takes a piece of
// a clip through all layers.

namespace tapegrad::kernels {

/// In memory that does not grow with the clips.
Array play_wavenet(const Circuit& circuit, const Array& x);

struct WaveNetResult {
  Array y;
  /// All signals, with a row for each piece.
  Array signals;
};

WaveNetResult wavenet_forward(const Circuit& circuit, const Array& x);

/// Adds to each of `gradients` that is present.
void wavenet_backward(const Circuit& circuit, const Array& signals, const Array& dy,
                      const Gradient& dx, const WaveNetStacks<Array>& gradients);

}  // namespace tapegrad::kernels
