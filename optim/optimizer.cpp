#include "tapegrad/optim/optimizer.h"

#include <algorithm>
#include <cmath>
#include <span>

#include "autograd/recording.h"
#include "core/check.h"
#include "core/parallel.h"
#include "core/watcher.h"
#include "nn/module/module_tree.h"
#include "optim/fused_rule.h"
#include "optim/optimizer_state.h"
#include "tapegrad/autograd/ops/arithmetic.h"
#include "tapegrad/autograd/ops/compare.h"
#include "tapegrad/autograd/profile.h"
#include "tapegrad/core/threads.h"
#include "tapegrad/kernels/copy.h"
#include "tapegrad/kernels/dispatch.h"

namespace tapegrad::optim {
namespace {

using kernels::Control;

std::string label(const Tensor& parameter, size_t position) {
  const std::string& name = parameter.name();
  return text("{} {}", name.empty() ? text("parameter {}", position) : name, parameter.shape());
}

/// The gradient to step by, in the weight's memory order. It is absent if there is none.
Array take_gradient(const OptimizerState& state, Entry& entry, size_t position) {
  const Tensor& parameter = entry.parameter;
  const Array gradient = parameter.requires_grad() ? parameter.grad().array() : Array();
  // A module's parameter is frozen on purpose. Any other tensor probably lacks requires_grad_().
  const bool frozen = !parameter.requires_grad() && !parameter.name().empty();
  if (!gradient && !frozen && !std::exchange(entry.warned, true)) {
    warn(text("{}: {} got no gradient, and is left as it is; {}", state.name,
              label(parameter, position),
              parameter.requires_grad() ? "the loss does not depend on it, or no backward ran"
                                        : "call requires_grad_() on it"));
  }
  require(!gradient || !is_half(gradient.dtype()),
          "{}: {} is {}, too coarse for small steps; keep parameters float32, and cast the input",
          state.name, label(parameter, position), gradient.dtype());
  return kernels::to_order(gradient, parameter.array().layout().order());
}

void check_parameter(const OptimizerState& state, const Tensor& parameter, size_t position) {
  require(parameter.defined(), "{}: parameter {} is undefined", state.name, position);
  require(is_floating(parameter.dtype()) && !is_recorded(parameter) && parameter.array().is_dense(),
          "{}: {} must be a leaf of floats with memory of its own, not a result or a strided view",
          state.name, label(parameter, position));
}

/// Muon on a CPU refuses no gradient and draws nothing, so it needs neither copies nor an order.
bool is_independent(const OptimizerState& state, const Entry& entry) {
  const Rule& rule = *state.groups[entry.group].rule;
  return entry.parameter.device() == cpu && typeid(rule) == typeid(MuonRule);
}

/// Steps one parameter by a rule that is written in tensor ops. Only a GPU itself knows whether the
/// step is skipped, so the rule always runs, on copies, and the device picks what to keep.
void run_rule(const OptimizerState& state, const Entry& entry, const Array& gradient) {
  const ParameterGroup& group = state.groups[entry.group];
  const Tensor skipped = Tensor(state.control_value(Control::skipped)) != 0;
  const bool in_place = is_independent(state, entry) && skipped.item() == 0;
  const auto lent = [&](const Tensor& x) { return in_place ? x : x.clone(); };
  const Tensor weight(entry.parameter.array());
  const Tensor steps(entry.steps);
  const Tensor count = steps + 1;
  const Tensor factor(state.control_value(Control::gradient_factor));
  ParameterStep step{.weight = lent(weight),
                     .state = {},
                     .gradient = Tensor(gradient) * factor.to(weight.dtype()),
                     .lr = Tensor(group.device_lr).to(weight.dtype()).clone(),
                     .count = count.to(weight.dtype()).clone()};
  for (const auto& [name, tensor] : entry.state) step.state[name] = lent(tensor);
  group.rule->update(step);

  for (const auto& [name, tensor] : step.state) {
    require(entry.state.contains(name), "{}: its update set {}, which its initial state lacks",
            group.rule->name(), name);
  }
  const auto keep = [&](const std::string& name, const Tensor& old, const Tensor& next) {
    require(next.defined() && next.shape() == old.shape(),
            "{}: its update must leave {} {}, but made it {}", group.rule->name(), name,
            old.shape(), next.array());
    if (next.array().storage() == old.array().storage()) return;
    old.copy_(old.device() == cpu && skipped.item() == 0 ? next : where(skipped, old, next));
  };
  keep("the weight", weight, step.weight);
  for (const auto& [name, tensor] : entry.state) keep(name, tensor, step.state[name]);
  keep("the count", steps, count);
}

/// Muon's products are too small to share, so on a CPU each thread takes whole parameters.
void run_rules(const OptimizerState& state, std::vector<std::pair<const Entry*, Array>> all) {
  const auto shared = std::ranges::partition(
      all, [&](const auto& job) { return !is_independent(state, *job.first); });
  for (const auto& [entry, gradient] : std::span(all.begin(), shared.begin())) {
    run_rule(state, *entry, gradient);
  }
  const int64_t count = std::ssize(shared);
  for_tasks(
      count, count >= 2 * int64_t{num_threads()} ? num_threads() : 1,
      [&](int64_t i, int64_t /*thread*/) { run_rule(state, *shared[i].first, shared[i].second); });
}

}  // namespace

Optimizer::Optimizer(std::string name, const StepOptions& options)
    : state_(std::make_unique<OptimizerState>(std::move(name), options)) {}
Optimizer::Optimizer(Optimizer&& other) noexcept = default;
Optimizer& Optimizer::operator=(Optimizer&& other) noexcept = default;
Optimizer::~Optimizer() = default;

OptimizerState& Optimizer::state() const {
  require(state_, "Optimizer: this optimiser was moved away");
  return *state_;
}

void Optimizer::append_group(const std::vector<Tensor>& parameters,
                             const std::function<std::shared_ptr<Rule>()>& make_rule) {
  OptimizerState next = state();
  require(!parameters.empty(),
          "{}: the list of parameters is empty; a module lists only the children that it was given "
          "through add()",
          next.name);
  const size_t group = next.groups.size();
  ParameterGroup& added = next.groups.emplace_back(make_rule);
  added.renew_rule();
  added.base_lr = added.lr = added.rule->lr();
  next.check_options();
  for (const Tensor& parameter : parameters) {
    check_parameter(next, parameter, next.entries.size());
    const auto [known, is_new] =
        next.positions.emplace(parameter.variable().get(), next.entries.size());
    if (is_new) next.entries.push_back({.parameter = parameter, .group = group});
    require(next.entries[known->second].group == group, "{}: {} is already in group {}", next.name,
            label(parameter, known->second), next.entries[known->second].group);
  }
  next.settle();
  state() = std::move(next);
  if (state().groups.back().only_averages()) return;
  for (const Tensor& parameter : parameters) parameter.variable()->is_optimized = true;
}

size_t Optimizer::group_count() const { return state().groups.size(); }

void Optimizer::step() {
  const ProfileScope scope("optimizer step");
  const kernels::Bf16Products in_float32(false);
  OptimizerState& self = state();
  require(!self.options.loss_scaling || self.has_scaled_a_loss,
          "{}: with loss scaling, the backward must start from scale_loss(loss)", self.name);
  self.settle();
  nn::warn_about_strays();

  std::vector<Array> gradients;
  std::vector<kernels::ParameterUpdate> updates;
  std::vector<std::pair<const Entry*, Array>> unfused;
  updates.reserve(self.entries.size());
  for (size_t i = 0; i < self.entries.size(); ++i) {
    Entry& entry = self.entries[i];
    const ParameterGroup& group = self.groups[entry.group];
    const Array gradient = group.only_averages() ? Array() : take_gradient(self, entry, i);
    if (!gradient && !entry.average) continue;
    // Whatever the rule, the kernel moves the average.
    updates.push_back({.weight = entry.weight(),
                       .average = entry.average,
                       .lr = group.device_lr,
                       .steps = entry.steps});
    if (!gradient) continue;
    gradients.push_back(gradient);
    if (group.kernel != nullptr) {
      fuse(updates.back(), *group.kernel, gradient, entry.state);
    } else {
      unfused.emplace_back(&entry, gradient);
    }
  }

  kernels::gradient_norm(self.control_value(Control::norm), gradients);
  kernels::plan_step(self.control, self.options.max_grad_norm,
                     self.options.ema.value_or(EmaOptions{}), self.options.loss_scaling);
  run_rules(self, std::move(unfused));
  kernels::update_parameters(self.control, updates);
  self.control.mark_written();
  for (const kernels::ParameterUpdate& update : updates) {
    if (update.gradient) update.weight.mark_written();
    if (update.average) update.average.mark_written();
  }
}

void Optimizer::zero_grad() {
  for (const Entry& entry : state().entries) entry.parameter.zero_grad();
}

std::vector<Tensor> Optimizer::parameters() const {
  std::vector<Tensor> all;
  for (const Entry& entry : state().entries) all.push_back(entry.parameter);
  return all;
}

double Optimizer::lr(size_t group) const {
  const OptimizerState& self = state();
  require(group < self.groups.size(), "{}: there is no group {} among {}", self.name, group,
          self.groups.size());
  return self.groups[group].lr;
}

void Optimizer::set_lr(size_t group, double lr) {
  require(lr >= 0 && std::isfinite(lr), "{}: lr must be at least 0, but is {}", state().name, lr);
  require(watcher() == nullptr, "{}: a Graph would replay one rate for ever; set it between calls",
          state().name);
  if (this->lr(group) == lr) return;
  state().groups[group].lr = lr;
  kernels::fill(state().groups[group].device_lr, lr);
}

void Optimizer::set_lr(double lr) {
  for (size_t group = 0; group < state().groups.size(); ++group) set_lr(group, lr);
}

void Optimizer::scale_lr(double factor) {
  const std::vector<ParameterGroup>& groups = state().groups;
  for (size_t group = 0; group < groups.size(); ++group)
    set_lr(group, factor * groups[group].base_lr);
}

int64_t Optimizer::steps() const {
  return static_cast<int64_t>(Tensor(state().control_value(Control::steps)).item());
}

bool Optimizer::skipped() const {
  return Tensor(state().control_value(Control::skipped)).item() != 0;
}

Tensor Optimizer::grad_norm() const {
  return Tensor(kernels::clone(state().control_value(Control::norm)));
}

double Optimizer::loss_scale() const {
  return Tensor(state().control_value(Control::loss_scale)).item();
}

Tensor Optimizer::scale_loss(const Tensor& loss) {
  OptimizerState& self = state();
  require(loss.defined(), "scale_loss: the loss is undefined");
  if (!self.options.loss_scaling) return loss;
  self.settle();
  self.has_scaled_a_loss = true;
  const Dtype dtype = full_precision(loss.dtype());
  return loss.to(dtype) * Tensor(kernels::to(self.control_value(Control::loss_scale), dtype));
}

Tensor Optimizer::average(const Tensor& parameter) const {
  const OptimizerState& self = state();
  require(self.options.ema, "{}: it keeps no averages; set StepOptions::ema", self.name);
  const auto found = self.positions.find(parameter.variable().get());
  require(found != self.positions.end(), "{}: the tensor {} is not one of its parameters",
          self.name, parameter.array());
  const Array& average = self.entries[found->second].average;
  return average ? Tensor(average) : parameter.detach();
}

StateDict Optimizer::averaged(const nn::Module& model) const {
  StateDict weights = model.state_dict();
  bool any = false;
  nn::ModuleTree::of(model).visit([&](const std::string& name, const nn::ModuleTree::Slot& slot) {
    if (!state().positions.contains(slot.tensor.variable().get())) return;
    weights[name] = average(slot.tensor);
    any = true;
  });
  require(any, "{}: it holds none of this model's parameters", state().name);
  return weights;
}

}  // namespace tapegrad::optim
