#pragma once

#include <vector>

#include "tapegrad/autograd/ops/recurrent.h"
#include "tapegrad/nn/module.h"

namespace tapegrad::nn {

struct RecurrentOptions {
  int64_t num_layers = 1;
  bool bias = true;
  /// On the output of each layer but the last.
  double dropout = 0;
  bool bidirectional = false;
};

/// What LSTM and GRU share. They take x (N, T, input_size), and their output is (N, T, directions *
/// hidden_size). A state is (num_layers * directions, N, hidden_size), and zeros if it is
/// undefined. The parameters have PyTorch's names, such as "weight_ih_l0_reverse", and start as
/// there.
class Recurrent : public Callable {
 public:
  /// The parameters themselves, of one layer in one direction.
  RecurrentWeights weights(int64_t layer = 0, bool reverse = false) const;

 protected:
  Recurrent(const char* name, int64_t gates, int64_t input_size, int64_t hidden_size,
            const RecurrentOptions& options);

  /// One direction of one layer: (x, weights, its part of the state, reverse).
  using Direction = Recurrence<LSTMState> (*)(const Tensor&, const RecurrentWeights&,
                                              const LSTMState&, bool);

  /// A GRU leaves each c undefined.
  Recurrence<LSTMState> run(Direction direction, const Tensor& x, const LSTMState& state) const;

  /// call() for a result whose output is what hooks see.
  template <class Forward>
  auto call_with(const Tensor& x, const Forward& forward) const {
    decltype(forward(x)) result;
    result.output = call(x, [&](const Tensor& input) { return (result = forward(input)).output; });
    return result;
  }

 private:
  int64_t directions() const { return options_.bidirectional ? 2 : 1; }

  const char* name_;
  RecurrentOptions options_;
  /// Four for each direction of each layer.
  std::vector<const Tensor*> parameters_;
};

/// `const auto [output, state] = lstm(x);`, and `lstm(next, state)` goes on from there.
class LSTM : public Recurrent {
 public:
  LSTM(int64_t input_size, int64_t hidden_size, const RecurrentOptions& options = {});

  Recurrence<LSTMState> forward(const Tensor& x, const LSTMState& state = {}) const;
  Recurrence<LSTMState> operator()(const Tensor& x, const LSTMState& state = {}) const {
    return call_with(x, [&](const Tensor& input) { return forward(input, state); });
  }
};

class GRU : public Recurrent {
 public:
  GRU(int64_t input_size, int64_t hidden_size, const RecurrentOptions& options = {});

  Recurrence<Tensor> forward(const Tensor& x, const Tensor& state = {}) const;
  Recurrence<Tensor> operator()(const Tensor& x, const Tensor& state = {}) const {
    return call_with(x, [&](const Tensor& input) { return forward(input, state); });
  }
};

}  // namespace tapegrad::nn
