#include "tapegrad/autograd/record.h"

#include <algorithm>
#include <utility>

#include "autograd/diagnostics.h"
#include "autograd/host_reads.h"
#include "autograd/onnx/tracer.h"
#include "autograd/recording.h"
#include "autograd/segment.h"
#include "core/check.h"

namespace tapegrad {
namespace {

size_t gap_node(Recording& tape, const Tensor& x, Gap::Cause cause) {
  tape.nodes.push_back({.layout = x.array().layout()});
  return tape.gaps.emplace_back(tape.nodes.size() - 1, cause).first;
}

size_t input_node(Recording& tape, const Tensor& x) {
  if (!x.defined()) return no_node;
  const Variable& input = *x.variable();
  if (input.tape == tape.id) return input.node;
  if (input.tape == 0 || find_tape(input.tape) == nullptr) {
    if (is_recorded(x)) return gap_node(tape, x, Gap::Cause::other_tape);
    if (const Gap gap = gap_of(x); gap.is_open()) return gap_node(tape, x, gap.cause);
    if (!input.is_leaf) return no_node;
  }
  const auto [source, is_new] = tape.sources.try_emplace(&input, tape.nodes.size());
  if (is_new) tape.nodes.push_back({.layout = x.array().layout(), .source = x.variable()});
  return source->second;
}

Gap inherited_gap(Inputs inputs) {
  Gap widest;
  for (const Tensor& input : inputs) widest = wider(widest, gap_of(input));
  return widest.cause == Gap::Cause::none || is_paused() ? Gap() : widest;
}

/// A result is a view of an input, or else holds its storage alone.
void note_base(const Tensor& result, Inputs inputs) {
  Variable& self = *result.variable();
  self.is_borrowed = false;
  for (const Tensor& input : inputs) {
    if (input.array().storage() == self.array.storage()) self.base = base_of(input);
  }
}

void append(Recording& tape, Record entry, std::span<const Tensor> results, Inputs inputs) {
  entry.first_edge = tape.edges.size();
  entry.input_count = inputs.size();
  for (const Tensor& input : inputs) tape.edges.push_back(input_node(tape, input));
  entry.first_result = tape.nodes.size();
  entry.result_count = results.size();
  for (const Tensor& result : results) {
    if (is_floating(result.dtype())) {
      result.variable()->tape = tape.id;
      result.variable()->node = tape.nodes.size();
      result.variable()->gap = tape.gap(Gap::Cause::other_tape);
    }
    tape.nodes.push_back({.layout = result.array().layout()});
  }
  tape.records.push_back(std::move(entry));
}

std::vector<Saved> keep(Tangent::Reads reads, std::span<const Tensor> results, Inputs inputs) {
  std::vector<Saved> kept;
  if (reads == Tangent::Reads::nothing) return kept;
  const std::span<const Tensor> values = reads == Tangent::Reads::inputs ? inputs : results;
  kept.reserve(values.size());
  for (const Tensor& value : values) kept.push_back(save(value));
  return kept;
}

void add_record(std::string_view op, std::span<const Tensor> results, Inputs inputs, Record entry) {
  for (const Tensor& result : results) {
    require(result.defined(), "{}: a result is absent", op);
    note_base(result, inputs);
  }
  if (detecting_nan()) require_no_nan(op, results, inputs);
  charge_op(op);
  Segment::note_op(op, results, inputs);
  HostReads::note_leaves(inputs);
  if (auto* tracer = onnx::Tracer::current())
    tracer->note_op(op, results, inputs, entry.tangent.unfused);
  Recording* tape = active_tape();
  // Wanted or not, so that checkpoint() counts the same values after a module has been frozen.
  if (tape != nullptr) entry.kept = keep(entry.tangent.reads, results, inputs);
  const bool is_wanted = std::ranges::any_of(inputs, &Tensor::requires_grad);
  if (tape == nullptr || !is_wanted) {
    const Gap gap = is_wanted ? new_gap(Gap::Cause::other_thread) : inherited_gap(inputs);
    for (const Tensor& result : results) {
      if (is_floating(result.dtype())) result.variable()->gap = gap;
    }
    return;
  }
  if (std::ranges::none_of(results, is_floating, &Tensor::dtype)) return;
  entry.op = op;
  if (entry.module.empty()) entry.module = running_module();
  append(*tape, std::move(entry), results, inputs);
}

template <class Closure>
Record record_of(Closure backward, Tangent tangent) {
  Record entry{.tangent = std::move(tangent)};
  if (backward) entry.backward = std::move(backward);
  return entry;
}

std::vector<Tensor> add_record(std::string_view op, std::vector<Array> results, Inputs inputs,
                               Record entry) {
  std::vector<Tensor> tensors;
  tensors.reserve(results.size());
  for (Array& result : results) tensors.emplace_back(std::move(result));
  add_record(op, std::span(tensors), inputs, std::move(entry));
  return tensors;
}

}  // namespace

Tensor record(std::string_view op, Array y, Inputs inputs, Backward backward, Tangent tangent) {
  Tensor result(std::move(y));
  add_record(op, std::span(&result, 1), inputs, record_of(std::move(backward), std::move(tangent)));
  return result;
}

std::vector<Tensor> record(std::string_view op, std::vector<Array> results, Inputs inputs,
                           BackwardOfSeveral backward, Tangent tangent) {
  return add_record(op, std::move(results), inputs,
                    record_of(std::move(backward), std::move(tangent)));
}

std::vector<Tensor> record_gradient(const Record& op, std::vector<Array> results, Inputs inputs,
                                    GradientOfOp backward) {
  Record entry{.module = op.module, .backward = std::move(backward), .tangent = op.tangent};
  // The gradient of a linear op is linear too, so its own backward needs no values.
  if (entry.tangent.reads != Tangent::Reads::nothing) entry.tangent.reads = Tangent::Reads::inputs;
  return add_record(op.op + "'s gradient", std::move(results), inputs, std::move(entry));
}

std::string_view& running_module() {
  thread_local std::string_view path;
  return path;
}

Tensor watch(const Tensor& x) {
  Tensor same(x.array());
  note_base(same, {x});
  Record entry = record_of(Backward([](const Array& dy, Gradients& dx) { dx.pass(0, dy); }),
                           linear_tangent(std::identity()));
  entry.op = "watch";
  append(*active_tape(), std::move(entry), {&same, 1}, {x});
  return same;
}

bool needs_grad(const Tensor& x) { return active_tape() != nullptr && x.requires_grad(); }

Saved::Saved(const Array& array) {
  if (!array) return;
  segment_ = Segment::defer(array, position_);
  if (segment_) return;
  array_ = array;
  version_ = array.version();
}

const Array& Saved::operator*() const {
  if (segment_) {
    std::tie(array_, version_) = segment_->take(position_);
    segment_.reset();
  }
  require(array_.version() == version_,
          "a tensor {} that was saved for the backward has been written since; run the backward "
          "before an optimiser step or an in-place write, or repeat the forward",
          array_);
  return array_;
}

}  // namespace tapegrad
