#include "autograd/backward_pass.h"

#include <algorithm>
#include <optional>
#include <ranges>
#include <utility>

#include "autograd/diagnostics.h"
#include "autograd/graph/host_values.h"
#include "kernels/checks.h"
#include "tapegrad/autograd/profile.h"
#include "tapegrad/autograd/tape.h"
#include "tapegrad/kernels/copy.h"

namespace tapegrad {
namespace {

bool is_exclusive(const Array& array) {
  return array && array.storage().use_count() == 1 && array.is_dense();
}

Array copied_as(const Layout& like, const Array& values) {
  Array copy = Array::empty_like(like);
  kernels::copy(values, copy);
  return copy;
}

/// Whether a result of `outer` may depend on `input`: its tape met the input before it, or a tape
/// further out has met it.
bool may_depend(const Variable& result, const Recording& outer, const Tensor& input) {
  return std::ranges::any_of(living_tapes(), [&](const Recording* tape) {
    return tape->id <= outer.id && tape->find(input) < (tape == &outer ? result.node : no_node);
  });
}

/// No record before the one that made the earliest input can lead to an input.
size_t first_relevant_record(const Recording& tape, const std::vector<Tensor>& inputs) {
  size_t earliest = no_node;
  for (const Tensor& input : inputs) {
    if (!input.defined()) continue;
    if (input.variable()->tape != tape.id) return 0;
    earliest = std::min(earliest, input.variable()->node);
  }
  if (earliest == no_node) return 0;
  return std::ranges::upper_bound(tape.records, earliest, {}, &Record::first_result) -
         tape.records.begin() - 1;
}

/// It runs for each record of each step, so a label is made only for an error.
void require_backward(const Record& record, bool is_double) {
  if (record.freed) {
    fail(
        "backward: an earlier backward has freed the record of {}; give that one "
        "{{.retain = true}}, or detach() the value that both share",
        record.label());
  }
  if (record.backward.index() == 0) {
    fail("backward: {} has no backward; detach() its inputs", record.label());
  }
  if (is_double && !record.tangent.rule) {
    fail(
        "grad: {} has no double backward, which create_graph needs; write it in other ops, or "
        "give its record() a Tangent",
        record.label());
  }
}

}  // namespace

BackwardPass::BackwardPass(Recording& tape, Inputs ys, const std::vector<Tensor>& inputs, Goal goal)
    : tape_(tape),
      goal_(goal),
      first_record_(first_relevant_record(tape, inputs)),
      first_node_(first_record_ == 0 ? 0 : tape.records[first_record_].first_result),
      marks_(1 + tape.nodes.size() - first_node_) {
  for (const Tensor& y : ys) {
    if (const Gap gap = gap_of(y); gap.is_open() && find_tape(y.variable()->tape) == nullptr) {
      fail("backward: this tape did not record the value, which comes from {}",
           Gap::explain(gap.cause));
    }
    require(y.array() && y.variable()->tape == tape.id,
            "backward: this tape did not record the value; compute it while the tape is the "
            "innermost one, outside NoGrad, from a tensor with requires_grad_()");
    starts_.push_back(tape.find(y));
  }
  for (const Tensor& input : inputs) input.array();  // Refuses one that was moved away.
  mark_gaps(inputs);
  mark_targets(inputs);
  plan();
}

void BackwardPass::mark_gaps(const std::vector<Tensor>& inputs) {
  for (const auto& gap : tape_.gaps) {
    const size_t node = gap.first;
    marks_[place(node)].gap = gap.second;
    // What lies behind a gap is unknown, except that it cannot have been recorded later.
    const auto is_later = [&](const Tensor& input) {
      return !input.defined() ||
             (input.variable()->tape == tape_.id && input.variable()->node > node);
    };
    marks_[place(node)].leads_to_target = inputs.empty() || !std::ranges::all_of(inputs, is_later);
  }
}

void BackwardPass::mark_targets(const std::vector<Tensor>& inputs) {
  for (const auto& [variable, node] : tape_.sources) {
    const Recording* outer = find_tape(variable->tape);
    const auto hidden = [&](const Tensor& input) { return may_depend(*variable, *outer, input); };
    if (inputs.empty() || (outer != nullptr && std::ranges::any_of(inputs, hidden))) {
      marks_[place(node)] = {.is_target = outer == nullptr && variable->is_leaf,
                             .leads_to_target = outer != nullptr || variable->is_leaf};
    }
  }
  for (const Tensor& input : inputs) {
    const size_t node = tape_.find(input);
    if (node != no_node) marks_[place(node)] = {.is_target = true, .leads_to_target = true};
  }
  for (size_t index = first_record_; index < tape_.records.size(); ++index) {
    const Record& record = tape_.records[index];
    const bool leads = std::ranges::any_of(tape_.inputs(record), [&](size_t node) {
      return node != no_node && marks_[place(node)].leads_to_target;
    });
    for (size_t i = 0; i < record.result_count; ++i) {
      marks_[place(record.first_result + i)].leads_to_target |= leads;
    }
  }
}

void BackwardPass::plan() {
  for (const size_t start : starts_) marks_[place(start)].reached = true;
  for (size_t index = tape_.records.size(); index-- > first_record_;) {
    const Record& record = tape_.records[index];
    const auto results = std::span(marks_).subspan(place(record.first_result), record.result_count);
    if (std::ranges::none_of(results, &Marks::reached)) continue;
    bool needed = false;
    for (const size_t node : tape_.inputs(record)) {
      if (node == no_node || !marks_[place(node)].leads_to_target) continue;
      if (const Gap::Cause gap = marks_[place(node)].gap; gap != Gap::Cause::none) {
        fail("backward: {} used a value that comes from {}", record.label(), Gap::explain(gap));
      }
      if (tape_.nodes[node].source && !marks_[place(node)].is_target) {
        fail(
            "backward: {} used a result of an outer tape, which this tape cannot pass a gradient "
            "through; detach() that value, or compute it on this tape",
            record.label());
      }
      needed = marks_[place(node)].reached = true;
    }
    if (!needed) continue;
    require_backward(record, goal_ == Goal::record);
    plan_.push_back(index);
  }
}

void BackwardPass::seed(size_t node, const Tensor& gradient) {
  const Layout& layout = tape_.nodes[node].layout;
  Array values = gradient.array();
  if (values) {
    kernels::Check("backward").gradient("the gradient", values, Array::borrow(nullptr, layout));
    if (detecting_nan()) require_no_nan("backward: the gradient that was passed", values);
  } else {
    require(layout.shape.numel() == 1,
            "backward: the value is {}, not a single number; reduce it, or pass a .gradient",
            layout.shape);
    values = Array::empty_like(layout);
    kernels::fill(values, 1);
  }
  if (goal_ == Goal::record) {
    add_recorded(node, gradient.defined() ? gradient : Tensor(std::move(values)));
  } else {
    deposit(node, std::move(values));
  }
}

void BackwardPass::run(Inputs gradients, bool retain) {
  for (size_t i = 0; i < starts_.size(); ++i) seed(starts_[i], gradients[i]);
  std::optional<NoGrad> paused;
  if (goal_ != Goal::record) paused.emplace();
  for (const size_t index : plan_) {
    Record& record = tape_.records[index];
    const ProfileScope scope(record.op, &ProfileRow::backward);
    inputs_.assign(tape_.inputs(record).begin(), tape_.inputs(record).end());
    try {
      goal_ == Goal::record ? run_and_record(record) : run_record(record);
    } catch (const Error& error) {
      fail("backward of {}: {}", record.label(), error.what());
    }
    if (!retain && goal_ != Goal::record) {
      record.backward = {};
      record.tangent = {};
      record.kept = {};
      record.freed = true;
    }
  }
}

void BackwardPass::lock_leaves() {
  for (const size_t node : inputs_) {
    if (node == no_node || !is_leaf_total(node)) continue;
    locks_.emplace_back(tape_.nodes[node].source->grad_mutex, std::defer_lock);
  }
  // All threads take them in one order, so that no two wait for each other.
  std::ranges::sort(locks_, {}, [](const auto& lock) { return lock.mutex(); });
  for (auto& lock : locks_) lock.lock();
}

void BackwardPass::run_record(const Record& record) {
  lock_leaves();
  contributions_.resize(std::max(contributions_.size(), inputs_.size()));
  const auto has_total = [&](size_t i) { return totals_.contains(record.first_result + i); };
  // Nothing flows where a second derivative is zero, as through a ReLU. Leaves still get zeros.
  const bool flows =
      std::ranges::any_of(std::views::iota(size_t{0}, record.result_count), has_total);
  const bool is_second = std::holds_alternative<GradientOfOp>(record.backward);
  if (flows) is_second ? pass_second_gradients(record) : run_closure(record);
  for (size_t i = 0; i < inputs_.size(); ++i) {
    auto& [buffer, passed] = contributions_[i];
    if (wanted(i) && !buffer && !passed) {
      require(!flows || is_second, "it gave no gradient for input {}", i);
      if (is_leaf_total(inputs_[i])) accumulator(i);
    }
    if (buffer && buffer.storage() == total(inputs_[i]).storage()) buffer = {};  // Added in place.
    if (buffer) deposit(inputs_[i], std::exchange(buffer, {}));
    if (passed) deposit(inputs_[i], std::exchange(passed, {}));
  }
  if (detecting_nan()) look_for_nan();
  locks_.clear();
}

void BackwardPass::run_closure(const Record& record) {
  if (const auto* backward = std::get_if<Backward>(&record.backward)) {
    (*backward)(take_incoming(record.first_result), *this);
  } else {
    std::vector<Array> dy(record.result_count);
    for (size_t i = 0; i < dy.size(); ++i) dy[i] = take_incoming(record.first_result + i);
    std::get<BackwardOfSeveral>(record.backward)(dy, *this);
  }
}

void BackwardPass::look_for_nan() {
  for (size_t i = 0; i < inputs_.size(); ++i) {
    if (!wanted(i) || !(is_leaf_total(inputs_[i]) || totals_.contains(inputs_[i]))) continue;
    const std::shared_ptr<Variable>& source = tape_.nodes[inputs_[i]].source;
    require_no_nan("the gradient of " + input_label(i, source ? source->name : ""),
                   total(inputs_[i]));
  }
}

Array BackwardPass::take_incoming(size_t node) {
  const auto found = totals_.find(node);
  if (found == totals_.end()) {
    const Layout& layout = tape_.nodes[node].layout;
    return is_floating(layout.dtype) ? kernels::zeros_like(layout) : Array();
  }
  return marks_[place(node)].is_target ? found->second : std::move(totals_.extract(found).mapped());
}

Tensor BackwardPass::collected(const Tensor& input) const {
  const size_t node = tape_.find(input);
  if (goal_ == Goal::record) return recorded_.contains(node) ? recorded_.at(node) : Tensor();
  const auto found = totals_.find(node);
  return found == totals_.end() ? Tensor() : Tensor(found->second);
}

Tensor BackwardPass::own_gradient(const Tensor& input) const {
  const auto total = totals_.find(tape_.find(input));
  const bool is_own = total != totals_.end() && is_exclusive(total->second);
  Tensor found = collected(input);
  if (!found.defined()) {
    found = Tensor(kernels::zeros_like(input.array().layout()));
  } else if (!is_own) {
    found = found.clone();
  }
  // A constant gradient is a value of the tape too, whose own gradient is zero.
  return goal_ == Goal::record && !is_recorded(found) ? watch(found) : found;
}

bool BackwardPass::is_leaf_total(size_t node) const {
  return goal_ == Goal::accumulate && marks_[place(node)].is_target;
}

Array& BackwardPass::total(size_t node) {
  return is_leaf_total(node) ? tape_.nodes[node].source->grad : totals_[node];
}

Array BackwardPass::claim(size_t node) {
  Array& so_far = total(node);
  if (!is_exclusive(so_far)) return {};
  if (!is_leaf_total(node)) return std::exchange(so_far, {});
  // A leaf keeps its gradient meanwhile, so that an error in the closure does not drop it.
  return std::ranges::count(inputs_, node) == 1 ? so_far : Array();
}

void BackwardPass::deposit(size_t node, Array gradient) {
  Array& so_far = total(node);
  const Layout& layout = tape_.nodes[node].layout;
  // A leaf's gradient gets the leaf's memory order, so that an optimiser walks both alike.
  const auto can_keep = [&](const Array& array) {
    return is_exclusive(array) &&
           (!is_leaf_total(node) || array.layout().has_order(layout.order()));
  };
  if (!so_far) {
    const bool keep = !is_leaf_total(node) || can_keep(gradient);
    so_far = keep ? std::move(gradient) : copied_as(layout, gradient);
    return;
  }
  if (!is_exclusive(so_far) && can_keep(gradient)) std::swap(so_far, gradient);
  if (!is_exclusive(so_far)) so_far = copied_as(layout, so_far);
  kernels::assign(gradient, {so_far, true});
}

bool BackwardPass::wanted(size_t input) const {
  require(input < inputs_.size(), "there is no input {} among {}", input, inputs_.size());
  return inputs_[input] != no_node && marks_[place(inputs_[input])].leads_to_target;
}

Gradient BackwardPass::operator[](size_t input) {
  if (!wanted(input)) return {};
  Array& buffer = contributions_[input].buffer;
  if (!buffer) buffer = claim(inputs_[input]);
  if (buffer) return {buffer, true};
  buffer = Array::empty_like(tape_.nodes[inputs_[input]].layout);
  return buffer;
}

Array BackwardPass::accumulator(size_t input) {
  Gradient gradient = (*this)[input];
  if (gradient && !gradient.add) kernels::fill(gradient.array, 0);
  return std::move(gradient.array);
}

void BackwardPass::pass(size_t input, const Array& gradient) {
  if (!wanted(input)) return;
  const Layout& layout = tape_.nodes[inputs_[input]].layout;
  require(gradient && gradient.shape() == layout.shape && gradient.dtype() == layout.dtype &&
              gradient.device() == layout.device,
          "the gradient of input {} must be {} {} on {}, but is {} {} on {}", input, layout.dtype,
          layout.shape, layout.device, gradient.dtype(), gradient, gradient.device());
  if (contributions_[input].passed) {
    kernels::assign(gradient, (*this)[input]);
  } else {
    contributions_[input].passed = gradient;
  }
}

}  // namespace tapegrad
