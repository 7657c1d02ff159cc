#include "optim/optimizer_state.h"

#include <cmath>

#include "kernels/checks.h"
#include "tapegrad/kernels/copy.h"

namespace tapegrad::optim {
namespace {

using kernels::Check;
using kernels::Control;
using Kind = kernels::UpdateRule::Kind;

Array laid_out_as(const Layout& layout, const Array& values) {
  Array result = Array::empty_like(layout);
  kernels::copy(kernels::to(values, layout.device), result);
  return result;
}

bool fits(const Array& x, const Layout& layout) {
  return x.dtype() == layout.dtype && x.device() == layout.device &&
         x.layout().has_order(layout.order());
}

/// Keeps x in `layout` if it is wanted, starting from `first` or else from zeros.
void settle_array(Array& x, bool wanted, const Layout& layout, const Array& first = {}) {
  if (!wanted) {
    x = {};
  } else if (!x) {
    x = first ? laid_out_as(layout, first) : kernels::zeros_like(layout);
  } else if (!fits(x, layout)) {
    x = laid_out_as(layout, x);
  }
}

void check_at_least(const Check& check, std::string_view name, double value, double least) {
  check.that(value >= least && std::isfinite(value), "{} must be at least {}, but is {}", name,
             least, value);
}

void check_fraction(const Check& check, std::string_view name, double value) {
  check.that(value >= 0 && value < 1, "{} must be at least 0 and below 1, but is {}", name, value);
}

void check_group(const Check& check, const Group& group) {
  const kernels::UpdateRule& rule = group.rule;
  check_at_least(check, "lr", group.base_lr, 0);
  check_at_least(check, "lr", group.lr, 0);
  check_at_least(check, "eps", rule.eps, 0);
  check_at_least(check, "weight_decay", rule.weight_decay, 0);
  if (rule.kind == Kind::sgd) {
    check_at_least(check, "momentum", rule.momentum, 0);
    check_at_least(check, "dampening", rule.dampening, 0);
    check.that(!rule.nesterov || (rule.momentum > 0 && rule.dampening == 0),
               "nesterov needs a momentum above 0 and no dampening, but they are {} and {}",
               rule.momentum, rule.dampening);
  } else {
    check_fraction(check, "the first of betas", rule.momentum);
    check_fraction(check, "the second of betas", rule.beta2);
  }
}

}  // namespace

void OptimizerState::check_options() const {
  const Check check(name);
  for (const Group& group : groups) check_group(check, group);
  check.that(options.max_grad_norm >= 0, "max_grad_norm must be at least 0, but is {}",
             options.max_grad_norm);
  if (const auto& ema = options.ema) {
    check_fraction(check, "the average's decay", ema->decay);
    check_at_least(check, "the average's power", ema->power, 0);
  }
  if (const auto& scaling = options.loss_scaling) {
    check_at_least(check, "initial_scale", scaling->initial_scale, 0x1p-100);
    check_at_least(check, "growth_factor", scaling->growth_factor, 1);
    check_at_least(check, "growth_interval", static_cast<double>(scaling->growth_interval), 1);
    check.that(scaling->backoff_factor > 0 && scaling->backoff_factor <= 1,
               "backoff_factor must be above 0 and at most 1, but is {}", scaling->backoff_factor);
  }
}

void OptimizerState::settle() {
  const Device device = entries.front().parameter.device();
  if (!control) {
    control = kernels::zeros({Control::size}, float64, device);
    kernels::fill(control_value(Control::loss_scale),
                  options.loss_scaling ? options.loss_scaling->initial_scale : 1);
  }
  control = kernels::to(control, device);
  for (Group& group : groups) {
    if (group.device_lr && group.device_lr.device() == device) continue;
    group.device_lr = Array::empty({}, float64, device);
    kernels::fill(group.device_lr, group.lr);
  }

  for (Entry& entry : entries) {
    const Array& weight = entry.parameter.array();
    require(weight.device() == device,
            "{}: the parameters must be on one device, but are on {} and {}", name, device,
            weight.device());
    Layout layout = weight.layout();
    layout.dtype = full_precision(layout.dtype);
    const kernels::UpdateRule& rule = groups[entry.group].rule;
    const bool adaptive = rule.kind == Kind::adam || rule.kind == Kind::adamw;
    settle_array(entry.first_moment, adaptive || rule.momentum != 0, layout);
    settle_array(entry.second_moment, adaptive, layout);
    settle_array(entry.average, options.ema.has_value(), layout, weight);
    settle_array(entry.steps, true, {.dtype = float64, .device = device});
  }
}

}  // namespace tapegrad::optim
