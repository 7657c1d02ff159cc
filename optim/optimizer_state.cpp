#include "optim/optimizer_state.h"

#include "optim/ranges.h"
#include "tapegrad/kernels/copy.h"

namespace tapegrad::optim {
namespace {

bool fits(const Layout& layout, const Array& like) {
  return layout.dtype == like.dtype() && layout.device == like.device() &&
         layout.has_order(like.layout().order());
}

/// The values of `old`, or without one those of `initial`, laid out as `initial`. What fits stays
/// where it is, because a Graph may hold it.
Array carried_over(const Array& old, const Array& initial) {
  if (old && fits(old.layout(), initial)) return old;
  Array result = Array::empty_like(initial);
  kernels::copy(kernels::to(old ? old : initial, initial.device()), result);
  return result;
}

}  // namespace

void ParameterGroup::renew_rule() {
  rule = make_rule();
  const auto* fused = dynamic_cast<const FusedRule*>(rule.get());
  kernel = fused != nullptr ? &fused->kernel() : nullptr;
}

Array Entry::weight() const {
  return kernels::to(parameter.array(), full_precision(parameter.dtype()));
}

void OptimizerState::check_options() const {
  for (const ParameterGroup& group : groups) {
    require_at_least(name, "lr", group.base_lr, 0);
    require_at_least(name, "lr", group.lr, 0);
    group.rule->check_options();
  }
  require(options.max_grad_norm >= 0, "{}: max_grad_norm must be at least 0, but is {}", name,
          options.max_grad_norm);
  if (const auto& ema = options.ema) {
    require_fraction(name, "the average's decay", ema->decay);
    require_at_least(name, "the average's power", ema->power, 0);
  }
  if (const auto& scaling = options.loss_scaling) {
    require_at_least(name, "initial_scale", scaling->initial_scale, 0x1p-100);
    require_at_least(name, "growth_factor", scaling->growth_factor, 1);
    require_at_least(name, "growth_interval", static_cast<double>(scaling->growth_interval), 1);
    require(scaling->backoff_factor > 0 && scaling->backoff_factor <= 1,
            "{}: backoff_factor must be above 0 and at most 1, but is {}", name,
            scaling->backoff_factor);
  }
}

void OptimizerState::equip(Entry& entry) const {
  const Array weight = entry.weight();
  const Rule& rule = *groups[entry.group].rule;
  StateDict state = rule.initial_state(Tensor(weight));
  for (auto& [key, tensor] : state) {
    require(tensor.defined(), "{}: the initial state's {} is undefined", rule.name(), key);
    const Array old = entry.state.contains(key) ? entry.state.at(key).array() : Array();
    tensor = Tensor(carried_over(old, tensor.array()));
  }
  entry.state = std::move(state);
  entry.average = options.ema ? carried_over(entry.average, weight) : Array();
  entry.layout = entry.parameter.array().layout();
}

void OptimizerState::settle() {
  const Device device = entries.front().parameter.device();
  if (!control) {
    control = kernels::zeros({kernels::Control::size}, float64, device);
    kernels::fill(control_value(kernels::Control::loss_scale),
                  options.loss_scaling ? options.loss_scaling->initial_scale : 1);
  }
  control = kernels::to(control, device);
  for (ParameterGroup& group : groups) {
    if (group.device_lr && group.device_lr.device() == device) continue;
    group.device_lr = Array::empty({}, float64, device);
    kernels::fill(group.device_lr, group.lr);
  }

  for (Entry& entry : entries) {
    const Array& weight = entry.parameter.array();
    require(weight.device() == device,
            "{}: the parameters must be on one device, but are on {} and {}", name, device,
            weight.device());
    if (!entry.steps) entry.steps = kernels::zeros({}, float64, device);
    if (entry.steps.device() != device) entry.steps = kernels::to(entry.steps, device);
    if (entry.layout ? !fits(*entry.layout, weight)
                     : entry.parameter.requires_grad() || groups[entry.group].only_averages()) {
      equip(entry);
    }
  }
}

}  // namespace tapegrad::optim
