#include "tapegrad/nn/recurrent.h"

#include <cmath>

#include "nn/sizes.h"
#include "tapegrad/autograd/ops/factories.h"
#include "tapegrad/autograd/ops/random.h"
#include "tapegrad/autograd/ops/shape.h"

namespace tapegrad::nn {
namespace {

Recurrence<LSTMState> gru_direction(const Tensor& x, const RecurrentWeights& weights,
                                    const LSTMState& state, bool reverse) {
  const auto [output, h] = gru(x, weights, state.h, reverse);
  return {output, {.h = h}};
}

}  // namespace

Recurrent::Recurrent(const char* name, int64_t gates, int64_t input_size, int64_t hidden_size,
                     const RecurrentOptions& options)
    : name_(name), options_(options) {
  positive(name, "input_size", input_size);
  positive(name, "num_layers", options.num_layers);
  probability(name, "dropout", options.dropout);
  const int64_t rows = gates * positive(name, "hidden_size", hidden_size);
  const double bound = 1 / std::sqrt(static_cast<double>(hidden_size));
  for (int64_t i = 0; i < options.num_layers * directions(); ++i) {
    const int64_t layer = i / directions();
    const auto declare = [&](const char* role, const Shape& shape, bool wanted) {
      parameters_.push_back(
          &add_parameter(text("{}_l{}{}", role, layer, i % directions() == 1 ? "_reverse" : ""),
                         wanted ? empty(shape).uniform_(-bound, bound) : Tensor()));
    };
    declare("weight_ih", {rows, layer == 0 ? input_size : directions() * hidden_size}, true);
    declare("weight_hh", {rows, hidden_size}, true);
    declare("bias_ih", {rows}, options.bias);
    declare("bias_hh", {rows}, options.bias);
  }
}

RecurrentWeights Recurrent::weights(int64_t layer, bool reverse) const {
  require_not_moved();
  require(layer >= 0 && layer < options_.num_layers, "{}: there is no layer {} among {}", name_,
          layer, options_.num_layers);
  require(!reverse || options_.bidirectional, "{}: it has no reverse direction", name_);
  const auto own = parameters_.begin() + (4 * ((layer * directions()) + (reverse ? 1 : 0)));
  return {*own[0], *own[1], *own[2], *own[3]};
}

Recurrence<LSTMState> Recurrent::run(Direction direction, const Tensor& x,
                                     const LSTMState& state) const {
  const RecurrentWeights first = weights();
  require(x.dim() == 3 && x.size(1) > 0 && x.size(2) == first.weight_ih.size(1),
          "{}: x must be (N, T, {}) with at least one step, but is {}", name_,
          first.weight_ih.size(1), x.array());
  const Shape shape = {options_.num_layers * directions(), x.size(0), first.weight_hh.size(1)};
  const auto parts = [&](const Tensor& all) -> std::vector<Tensor> {
    if (!all.array()) return std::vector<Tensor>(shape[0]);
    require(all.shape() == shape, "{}: for x {} the state must be {}, but is {}", name_, x.shape(),
            shape, all.shape());
    return unbind(all);
  };
  std::vector<Tensor> h = parts(state.h);
  std::vector<Tensor> c = parts(state.c);

  Tensor y = x;
  for (int64_t layer = 0, i = 0; layer < options_.num_layers; ++layer) {
    if (layer > 0 && options_.dropout > 0 && training()) y = dropout(y, options_.dropout);
    std::vector<Tensor> outputs;
    for (int64_t way = 0; way < directions(); ++way, ++i) {
      const auto [output, last] = direction(y, weights(layer, way == 1), {h[i], c[i]}, way == 1);
      outputs.push_back(output);
      h[i] = last.h;
      c[i] = last.c;
    }
    y = options_.bidirectional ? cat(outputs, 2) : outputs[0];
  }
  return {y, {stack(h), c[0].defined() ? stack(c) : Tensor()}};
}

LSTM::LSTM(int64_t input_size, int64_t hidden_size, const RecurrentOptions& options)
    : Recurrent("LSTM", 4, input_size, hidden_size, options) {
  remember<LSTM>(input_size, hidden_size, options);
}

Recurrence<LSTMState> LSTM::forward(const Tensor& x, const LSTMState& state) const {
  return run(lstm, x, state);
}

GRU::GRU(int64_t input_size, int64_t hidden_size, const RecurrentOptions& options)
    : Recurrent("GRU", 3, input_size, hidden_size, options) {
  remember<GRU>(input_size, hidden_size, options);
}

Recurrence<Tensor> GRU::forward(const Tensor& x, const Tensor& state) const {
  const auto [output, last] = run(gru_direction, x, {.h = state});
  return {output, last.h};
}

}  // namespace tapegrad::nn
