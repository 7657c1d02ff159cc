#include "tapegrad/autograd/ops/recurrent.h"

#include "autograd/onnx/tracer.h"
#include "autograd/ops/tangents.h"
#include "kernels/checks.h"
#include "tapegrad/autograd/ops/activations.h"
#include "tapegrad/autograd/ops/matmul.h"
#include "tapegrad/autograd/ops/shape.h"
#include "tapegrad/autograd/record.h"
#include "tapegrad/kernels/copy.h"
#include "tapegrad/kernels/recurrent.h"

namespace tapegrad {
namespace {

/// The input's share of the gates for all steps, in one product and with time first.
Tensor projected_input(const kernels::Check& check, const Tensor& x, const RecurrentWeights& w) {
  check.floats("x", x.array());
  check.floats("weight_ih", w.weight_ih.array(), 2);
  check.that(x.dim() == 3 && x.size(2) == w.weight_ih.size(1), "x must be (N, T, {}), but is {}",
             w.weight_ih.size(1), x.shape());
  check.parameter("weight_ih", w.weight_ih.array(), w.weight_ih.shape(), x.array());
  check.parameter("bias_ih", w.bias_ih.array(), {w.weight_ih.size(0)}, x.array());
  return linear(x.transpose(0, 1).contiguous(), w.weight_ih, w.bias_ih);
}

/// What unroll() records, step by step, from (projected, weight_hh, bias_hh, h, c).
std::vector<Tensor> unfused_recurrence(Inputs in, const kernels::RecurrenceOptions& options) {
  const Tensor none = zeros({in[0].size(1), in[1].size(1)}, in[0].options());
  Tensor h = in[3].defined() ? in[3] : none;
  Tensor c = in[4].defined() ? in[4] : none;
  std::vector<Tensor> steps = unbind(in[0]);
  for (size_t i = 0; i < steps.size(); ++i) {
    Tensor& step = steps[options.reverse ? steps.size() - 1 - i : i];
    const Tensor recurrent = linear(h, in[1], in[2]);
    if (options.cell == kernels::Cell::lstm) {
      const Pieces gates = (step + recurrent).chunk(4, 1);
      c = (sigmoid(gates[1]) * c) + (sigmoid(gates[0]) * tanh(gates[2]));
      h = sigmoid(gates[3]) * tanh(c);
    } else {
      const Pieces a = step.chunk(3, 1);
      const Pieces b = recurrent.chunk(3, 1);
      h = c = lerp(tanh(a[2] + (sigmoid(a[0] + b[0]) * b[2])), h, sigmoid(a[1] + b[1]));
    }
    step = h;
  }
  return {stack(steps, 1), c};
}

/// Every step's h, and the last memory. One record holds all steps.
Recurrence<Tensor> unroll(const char* op, const Tensor& x, const RecurrentWeights& w,
                          const LSTMState& state, const kernels::RecurrenceOptions& options) {
  const kernels::Check check(op);
  const auto precise = [&](const char* name, const Tensor& values) {
    check.typed(name, values.array(), x.dtype(), x.array());
    return values.defined() ? values.to(full_precision(x.dtype())) : values;
  };
  const Tensor projected = precise("x", projected_input(check, x, w));
  const Tensor h = precise("h", state.h);
  const Tensor c = precise("c", state.c);
  const kernels::Unrolled run = kernels::recurrence(
      projected.array(), w.weight_hh.array(), w.bias_hh.array(), h.array(), c.array(), options);
  const Array output = run.hidden.narrow(0, options.reverse ? 0 : 1, x.size(1));
  const Array last = kernels::clone(run.memory.select(0, options.reverse ? 0 : -1));
  onnx::Tracer::note_arguments(options);
  const std::vector<Tensor> results = record(
      op, {output.transpose(0, 1), last}, {projected, w.weight_hh, w.bias_hh, h, c},
      [hidden = save(run.hidden), memory = save(run.memory), gates = save(run.gates),
       weight = save(w.weight_hh), options](std::span<const Array> dy, Gradients& dx) {
        kernels::recurrence_backward({*hidden, *memory, *gates}, *weight, options,
                                     dy[0].transpose(0, 1), dy[1], dx[0], dx.accumulator(1),
                                     dx.accumulator(2), dx[3], dx[4]);
      },
      tangent_of([options](Inputs in) { return unfused_recurrence(in, options); }));
  return {results[0].to(x.dtype()), results[1].to(x.dtype())};
}

}  // namespace

Recurrence<LSTMState> lstm(const Tensor& x, const RecurrentWeights& weights, const LSTMState& state,
                           bool reverse) {
  const auto [output, c] = unroll("lstm", x, weights, state, {kernels::Cell::lstm, reverse});
  return {output, {output.select(1, reverse ? 0 : -1), c}};
}

Recurrence<Tensor> gru(const Tensor& x, const RecurrentWeights& weights, const Tensor& state,
                       bool reverse) {
  return unroll("gru", x, weights, {.h = state}, {kernels::Cell::gru, reverse});
}

}  // namespace tapegrad
