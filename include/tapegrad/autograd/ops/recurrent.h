#pragma once

#include "tapegrad/autograd/tensor.h"

// One layer in one direction, over x (N, T, in), by PyTorch's formulas. A state is (N, H), and
// zeros if it is undefined. With 16-bit inputs, the steps are taken in float32.

namespace tapegrad {

/// (G, in), (G, H) and twice (G) or undefined, where G is 4 H for an LSTM and 3 H for a GRU.
struct RecurrentWeights {
  Tensor weight_ih = {};
  Tensor weight_hh = {};
  Tensor bias_ih = {};
  Tensor bias_hh = {};
};

struct LSTMState {
  Tensor h = {};
  Tensor c = {};
};

template <class State>
struct Recurrence {
  /// The h of every step, (N, T, H).
  Tensor output;
  /// That after the last step, from which another call can go on.
  State state;
};

/// With `reverse`, the steps go from the end of x to its start.
Recurrence<LSTMState> lstm(const Tensor& x, const RecurrentWeights& weights,
                           const LSTMState& state = {}, bool reverse = false);
Recurrence<Tensor> gru(const Tensor& x, const RecurrentWeights& weights, const Tensor& state = {},
                       bool reverse = false);

}  // namespace tapegrad
