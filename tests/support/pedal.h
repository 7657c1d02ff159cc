#pragma once

#include "tapegrad/autograd/ops.h"

// A made-up guitar and a made-up pedal, on sound (samples).

namespace tapegrad::test {

/// Notes of many pitches and levels, each with the noise of a pick.
inline Tensor plucks(int notes, uint64_t seed = 0) {
  Random random(seed);
  std::vector<Tensor> all;
  for (int note = 0; note < notes; ++note) {
    const Draw draw = random.next();
    const Tensor t = arange(3000 + draw.below(3000, 0)).to(float32);
    Tensor sound = 0.3 * empty(t.shape()).normal_(0, 1, random) * exp(t / -600);
    for (int harmonic = 1; harmonic <= 5; ++harmonic)
      sound += sin(t * (harmonic * (0.03 + (0.1 * draw.uniform(1))))) / harmonic;
    all.push_back(sound * exp(t / -2000) * (0.03 + (0.2 * draw.uniform(2))));
  }
  return cat(all);
}

/// It clips softly, and then dulls.
inline Tensor overdriven(const Tensor& dry) {
  const Tensor taps = tensor({0.02, 0.05, 0.1, 0.2}, {1, 1, 4});
  return conv1d(pad(tanh(15 * dry), {3, 0}).view({1, 1, -1}), taps).flatten();
}

}  // namespace tapegrad::test
