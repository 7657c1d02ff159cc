#include "kernels/slots/recurrent.h"

#include "core/arithmetic.h"
#include "kernels/checks.h"
#include "kernels/slots/matmul.h"
#include "tapegrad/kernels/copy.h"
#include "tapegrad/kernels/matmul.h"

namespace tapegrad::kernels {

TAPEGRAD_SLOT(cell_step);

namespace {

/// The checked sizes of one run, and the order of its steps.
struct Sequence {
  Sequence(const char* name, const Array& x, const Array& weight, const RecurrenceOptions& options)
      : check(options.cell == Cell::lstm ? "lstm" : "gru"),
        is_lstm(options.cell == Cell::lstm),
        reverse(options.reverse) {
    check.floats(name, x, 3);
    check.floats("weight_hh", weight, 2);
    check.typed(name, x, full_precision(x.dtype()), x);
    steps = x.size(0);
    batch = x.size(1);
    units = weight.size(1);
    width = (is_lstm ? 4 : 3) * units;
    check.that(steps > 0 && units > 0, "needs a step and a unit, but has {} and {}", steps, units);
    check.parameter("weight_hh", weight, {width, units}, x);
  }

  /// The time of the step that is taken as number i.
  int64_t time(int64_t i) const { return reverse ? steps - 1 - i : i; }
  Array before(const Array& states) const { return states.narrow(0, reverse ? 1 : 0, steps); }
  Array after(const Array& states) const { return states.narrow(0, reverse ? 0 : 1, steps); }

  /// Room for all states, of which the first is filled in.
  Array states(const char* name, const Array& first, const Array& like) const {
    check.activation(name, first, {batch, units}, like);
    Array all = Array::empty({steps + 1, batch, units}, like.dtype(), like.device());
    copy(first ? first : zeros({}, like.dtype(), like.device()), before(all).select(0, time(0)));
    return all;
  }

  Check check;
  bool is_lstm;
  bool reverse;
  int64_t steps = 0;
  int64_t batch = 0;
  int64_t units = 0;
  int64_t width = 0;
};

/// The product that each step takes with one matrix. That is laid out once: in rows of whole
/// vectors, which lie an odd number of cache lines apart and so spread over the cache.
class StepProduct {
 public:
  StepProduct(const Array& matrix, int64_t batch) {
    constexpr int64_t line = 16;
    const int64_t columns = round_up(matrix.size(1), line);
    const int64_t stride = columns / line % 2 == 0 ? columns + line : columns;
    factor_ =
        zeros({1, matrix.size(0), stride}, matrix.dtype(), matrix.device()).narrow(2, 0, columns);
    copy(matrix, factor_.narrow(2, 0, matrix.size(1)));
    padded_ = zeros({1, batch, stride}, matrix.dtype(), matrix.device()).narrow(2, 0, columns);
    result_ = padded_.array.select(0, 0).narrow(1, 0, matrix.size(1));
  }

  /// Zeros at first, and then the latest product.
  const Array& result() const { return result_; }

  void multiply(const Array& sequence, int64_t t) const {
    const Bf16Products in_float32(false);  // Else each step would round the matrix again.
    if (result_.size(0) > 0) slots::matmul(sequence.narrow(0, t, 1), factor_, padded_);
  }

 private:
  Array factor_;
  Gradient padded_;
  Array result_;
};

}  // namespace

Unrolled recurrence(const Array& projected, const Array& weight, const Array& bias, const Array& h,
                    const Array& c, const RecurrenceOptions& options) {
  const Sequence s("the projected input", projected, weight, options);
  s.check.that(projected.size(2) == s.width, "weight_hh {} needs {} projected inputs, but got {}",
               weight, s.width, projected.size(2));
  s.check.parameter("bias_hh", bias, {s.width}, projected);
  s.check.that(s.is_lstm || !c, "takes no c");
  const Array hidden = s.states("h", h, projected);
  Unrolled run{
      .hidden = hidden,
      .memory = s.is_lstm ? s.states("c", c, projected) : hidden,
      .gates = Array::empty({s.steps, s.batch, 4 * s.units}, weight.dtype(), weight.device())};

  const StepProduct product(weight.transpose(0, 1), s.batch);
  const Array offsets = bias ? contiguous(bias) : zeros({s.width}, weight.dtype(), weight.device());
  const CellArrays arrays{.cell = options.cell,
                          .before = s.before(run.memory),
                          .after = s.after(run.memory),
                          .projected = contiguous(projected),
                          .recurrent = product.result(),
                          .bias = offsets.expand({s.batch, s.width}),
                          .hidden = s.after(hidden)};
  const Array earlier = s.before(hidden);
  for (int64_t i = 0; i < s.steps; ++i) {
    product.multiply(earlier, s.time(i));
    slots::cell_step(run.gates, arrays, s.time(i));
  }
  return run;
}

void recurrence_backward(const Unrolled& run, const Array& weight, const RecurrenceOptions& options,
                         const Array& dy, const Array& dlast, const Gradient& dprojected,
                         const Array& dweight, const Array& dbias, const Gradient& dh,
                         const Gradient& dc) {
  const Sequence s("the gates", run.gates, weight, options);
  const Shape all_gates = {s.steps, s.batch, s.width};
  s.check.activation("the gates", run.gates, {s.steps, s.batch, 4 * s.units}, weight);
  for (const Array& states : {run.hidden, run.memory}) {
    s.check.present("each state", states);
    s.check.activation("each state", states, {s.steps + 1, s.batch, s.units}, weight);
  }
  s.check.incoming(dy, {s.steps, s.batch, s.units}, weight);
  s.check.incoming(dlast, {s.batch, s.units}, weight);
  s.check.activation("dprojected", dprojected.array, all_gates, weight);
  s.check.gradient("dh", dh, dlast);
  s.check.gradient("dc", dc, dlast);

  const auto room = [&](const Shape& shape) {
    return Array::empty(shape, weight.dtype(), weight.device());
  };
  const bool in_place = dprojected && !dprojected.add && dprojected.array.is_contiguous();
  const Array dgates = in_place ? dprojected.array : room(all_gates);
  const StepProduct product(weight, s.batch);
  const Array memory = contiguous(run.memory);
  const Array gates = contiguous(run.gates);
  const CellArrays arrays{.cell = options.cell,
                          .before = s.before(memory),
                          .after = s.after(memory),
                          .dy = contiguous(dy),
                          .dhidden = product.result(),
                          .dmemory = room(dlast.shape()),
                          .dprojected = dgates,
                          .drecurrent = s.is_lstm ? dgates : room(all_gates)};
  copy(dlast, arrays.dmemory);
  for (int64_t i = s.steps - 1; i >= 0; --i) {
    slots::cell_step(gates, arrays, s.time(i));
    if (i > 0 || dh) product.multiply(arrays.drecurrent, s.time(i));
  }

  // Over all steps at once, the state's share of the gates is a linear layer.
  linear_backward(s.before(run.hidden), weight, arrays.drecurrent, {}, dweight, dbias);
  if (!in_place) assign(dgates, dprojected);
  assign(product.result(), dh);
  assign(arrays.dmemory, s.is_lstm ? dc : Gradient(dh.array, true));
}

}  // namespace tapegrad::kernels
