// Gradients of gradients. An op's gradient g = J(x)^T dy always comes from its backward kernel. For
// the gradient u that later flows into g, the op's tangent gives t = J(x) u. Since u.g = t.dy, t is
// the gradient of dy, and that of x is an ordinary backward of dy through t.

#include <algorithm>
#include <optional>

#include "autograd/backward_pass.h"
#include "core/check.h"
#include "tapegrad/autograd/ops/arithmetic.h"
#include "tapegrad/autograd/ops/factories.h"
#include "tapegrad/autograd/tape.h"

namespace tapegrad {
namespace {

using Goal = BackwardPass::Goal;

/// The gradients by the watched values among `xs` of the sum of each y times its dy, on the
/// recording tape. Any tensor may be undefined, and a gradient that nothing reaches is.
std::vector<Tensor> pull_back(Inputs ys, Inputs dys, const std::vector<Tensor>& xs, Goal goal) {
  std::vector<Tensor> starts;
  std::vector<Tensor> seeds;
  for (size_t i = 0; i < ys.size(); ++i) {
    if (!is_recorded(ys[i]) || !dys[i].defined()) continue;
    starts.push_back(ys[i]);
    seeds.push_back(dys[i]);
  }
  std::vector<Tensor> gradients(xs.size());
  if (std::ranges::none_of(xs, &Tensor::defined)) return gradients;
  BackwardPass pass(*active_tape(), starts, xs, goal);
  pass.run(seeds, false);
  std::ranges::transform(xs, gradients.begin(), [&](const Tensor& x) { return pass.collected(x); });
  return gradients;
}

/// Formulas that are made of many small ops would lose too much in 16 bits.
Tensor precise(const Tensor& x) { return x.defined() && is_half(x.dtype()) ? x.to(float32) : x; }

Tensor fitted(const Tensor& x, const Layout& layout, Dtype dtype) {
  if (!x.defined()) return x;
  const Tensor converted = x.to({.dtype = dtype, .device = layout.device});
  return x.shape() == layout.shape ? converted : converted.expand(layout.shape);
}

}  // namespace

void BackwardPass::add_recorded(size_t node, const Tensor& gradient) {
  Tensor& so_far = recorded_[node];
  so_far = so_far.defined() ? so_far + gradient : gradient;
}

std::vector<Tensor> BackwardPass::kept(const Record& record) const {
  std::vector<Tensor> values;
  for (size_t i = 0; i < record.kept.size(); ++i) {
    const Tensor& value = values.emplace_back(*record.kept[i]);
    const bool is_input = record.tangent.reads == Tangent::Reads::inputs;
    const size_t node = is_input ? inputs_[i] : record.first_result + i;
    if (goal_ != Goal::record || node == no_node || !is_floating(value.dtype())) continue;
    value.variable()->tape = tape_.id;
    value.variable()->node = node;
  }
  return values;
}

void BackwardPass::run_and_record(const Record& record) {
  std::vector<Tensor> dy(record.result_count);
  for (size_t i = 0; i < dy.size(); ++i) {
    const auto found = recorded_.find(record.first_result + i);
    if (found == recorded_.end()) continue;
    dy[i] = found->second;
    if (!marks_[place(found->first)].is_target) recorded_.erase(found);
  }
  if (std::ranges::none_of(dy, &Tensor::defined)) return;
  std::vector<Tensor> x = kept(record);
  if (std::holds_alternative<GradientOfOp>(record.backward)) {
    const std::vector<Tensor> gradients = second_gradients(record, std::move(x), dy);
    for (size_t i = 0; i < inputs_.size(); ++i) {
      if (gradients[i].defined()) add_recorded(inputs_[i], gradients[i]);
    }
    return;
  }

  GradientOfOp backward;
  for (size_t i = 0; i < dy.size(); ++i) {
    backward.layouts.push_back(tape_.nodes[record.first_result + i].layout);
    if (dy[i].defined()) totals_[record.first_result + i] = dy[i].array();
    x.push_back(dy[i]);
  }
  {
    const NoGrad paused;
    run_record(record);
  }
  std::vector<size_t> nodes;
  std::vector<Array> results;
  for (size_t i = 0; i < inputs_.size(); ++i) {
    const size_t result = std::ranges::find(nodes, inputs_[i]) - nodes.begin();
    backward.result_of.push_back(wanted(i) ? result : no_node);
    if (!wanted(i) || result < nodes.size()) continue;
    nodes.push_back(inputs_[i]);
    results.push_back(std::move(totals_[inputs_[i]]));
  }
  totals_.clear();
  const std::vector<Tensor> gradients =
      record_gradient(record, std::move(results), x, std::move(backward));
  for (size_t i = 0; i < nodes.size(); ++i) add_recorded(nodes[i], gradients[i]);
}

std::vector<Tensor> BackwardPass::second_gradients(const Record& record, std::vector<Tensor> x,
                                                   Inputs u) const {
  const auto& [result_of, layouts] = std::get<GradientOfOp>(record.backward);
  const size_t read_count = inputs_.size() - layouts.size();
  x.resize(inputs_.size());
  std::ranges::transform(x, x.begin(), precise);
  const std::vector<Tensor> dy(x.begin() + static_cast<ptrdiff_t>(read_count), x.end());
  x.resize(read_count);
  std::vector<Tensor> watched(read_count);
  for (size_t i = 0; i < read_count; ++i) {
    if (wanted(i)) x[i] = watched[i] = watch(x[i]);
  }
  std::vector<Tensor> v;
  v.reserve(result_of.size());
  for (const size_t result : result_of)
    v.push_back(result == no_node ? Tensor() : precise(u[result]));

  std::vector<Tensor> t = record.tangent.rule(x, v);
  require(t.size() == layouts.size(), "the tangent must give {} results, but gave {}",
          layouts.size(), t.size());
  for (size_t i = 0; i < t.size(); ++i)
    t[i] = fitted(t[i], layouts[i], full_precision(layouts[i].dtype));
  std::vector<Tensor> gradients =
      pull_back(t, dy, watched, goal_ == Goal::record ? goal_ : Goal::collect);
  gradients.insert(gradients.end(), t.begin(), t.end());
  for (size_t i = 0; i < gradients.size(); ++i) {
    const Layout* layout = wanted(i) ? &tape_.nodes[inputs_[i]].layout : nullptr;
    gradients[i] = layout != nullptr ? fitted(gradients[i], *layout, layout->dtype) : Tensor();
  }
  return gradients;
}

void BackwardPass::pass_second_gradients(const Record& record) {
  std::vector<Tensor> u(record.result_count);
  for (size_t i = 0; i < u.size(); ++i) {
    if (totals_.contains(record.first_result + i))
      u[i] = Tensor(take_incoming(record.first_result + i));
  }
  std::vector<Tensor> x = kept(record);
  const Tape scratch;
  const std::vector<Tensor> gradients = second_gradients(record, std::move(x), u);
  for (size_t i = 0; i < gradients.size(); ++i) {
    if (gradients[i].defined()) pass(i, gradients[i].array());
  }
}

Tangent tangent_of(Tangent::Unfused unfused) {
  // J^T w is linear in w, so its gradient by w, for v flowing in, is J v whatever w is.
  Tangent tangent = [unfused](Inputs given, Inputs v) {
    std::vector<Tensor> x(given.begin(), given.end());
    std::vector<Tensor> moving(x.size());
    for (size_t i = 0; i < x.size(); ++i) {
      if (v[i].defined()) x[i] = moving[i] = watch(x[i]);
    }
    const std::vector<Tensor> y = unfused(x);
    std::vector<Tensor> w(y.size());
    for (size_t i = 0; i < y.size(); ++i) {
      if (is_floating(y[i].dtype())) w[i] = watch(zeros_like(y[i]));
    }
    return pull_back(pull_back(y, w, moving, Goal::record), v, w, Goal::record);
  };
  tangent.unfused = std::move(unfused);
  return tangent;
}

ValueAndGrad value_and_grad(const std::function<Tensor(const Tensor&)>& function, const Tensor& x) {
  require(function, "value_and_grad: the function is empty");
  require(x.defined() && is_floating(x.dtype()), "value_and_grad: x must hold floats, but is {} {}",
          x.dtype(), x.array());
  std::optional<Tape> scratch;
  if (active_tape() == nullptr) scratch.emplace();
  const Tensor watched = watch(x);
  const std::vector<size_t>& edges = active_tape()->edges;
  const auto first_use = static_cast<ptrdiff_t>(edges.size());
  const Tensor y = function(watched);
  require(y.defined() && is_floating(y.dtype()),
          "value_and_grad: the function must return floats, but returned {} {}", y.dtype(),
          y.array());
  BackwardPass pass(*active_tape(), {watch(y)}, {watched}, scratch ? Goal::collect : Goal::record);
  require(
      std::find(edges.begin() + first_use, edges.end(), watched.variable()->node) != edges.end(),
      "value_and_grad: no recorded op used the function's argument; compute from that, not from a "
      "captured copy of x");
  pass.run({ones_like(y)}, false);
  return {scratch ? y.detach() : y, pass.own_gradient(watched)};
}

}  // namespace tapegrad
