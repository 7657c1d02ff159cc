#pragma once

#include "kernels/cpu/effects/circuit.h"

// Networks that play sound as it comes. `process` neither allocates nor locks, takes `in` and `out`
// that may be the same, and gives the same bits however the sound is cut into blocks. Neither does
// an assignment from a copy allocate.

namespace tapegrad::kernels {

class WaveNetStream {
 public:
  /// Its first `context` results depend on a past that was never played.
  explicit WaveNetStream(Circuit circuit);

  void process(const float* in, float* out, int64_t count);

 private:
  /// A signal moves along its rows, and at their end its past goes back to their start.
  struct Track {
    int64_t offset = 0;
    int64_t stride = 0;
    int64_t past = 0;
    int64_t now = 0;
  };

  Circuit circuit_;
  std::vector<Track> tracks_;
  std::vector<Rows> rows_;
  std::vector<CacheLine> memory_;
};

/// Layers of an LSTM, with a last one that sums its units.
class LstmStream {
 public:
  /// `weight` is (4 H, inputs + H), and `bias` (4 H). Their gates are in PyTorch's order.
  struct Layer {
    Array weight;
    Array bias;
  };

  /// `head` is (H + 1), with the bias last. `state` is (layers, 2, H), with h before c. All are
  /// float32 and row-major, on the CPU.
  LstmStream(const std::vector<Layer>& layers, const Array& head, const Array& state);

  void process(const float* in, float* out, int64_t count);
  Array state() const;

  struct Cells {
    int64_t layers;
    int64_t units;
    /// The units in whole vectors.
    int64_t width;
    /// For each layer the bias, and then the gates' weights of each input and each unit.
    std::vector<float> weights = {};
    std::vector<float> head = {};
    /// h and c of each layer.
    std::vector<float> state = {};
    /// Where a layer puts its new h while it still reads the old.
    std::vector<float> next = {};
  };

 private:
  Cells cells_;
};

}  // namespace tapegrad::kernels
