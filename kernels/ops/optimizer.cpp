#include "tapegrad/kernels/optimizer.h"

#include "kernels/checks.h"
#include "kernels/slots/optimizer.h"

namespace tapegrad::kernels {

TAPEGRAD_SLOT(gradient_norm);
TAPEGRAD_SLOT(plan_step);
TAPEGRAD_SLOT(update_parameters);

namespace {

void check_numbers(const Check& check, std::string_view name, const Array& x, int64_t count,
                   const Array& like) {
  check.present(name, x);
  check.typed(name, x, float64, like);
  check.that(x.numel() == count && x.is_contiguous(), "{} must be {} numbers in a row, but is {}",
             name, count, x);
}

void check_dense(const Check& check, std::string_view name, const Array& x, const Array& like) {
  check.floats(name, x);
  check.typed(name, x, full_precision(x.dtype()), like);
  check.that(x.is_dense(), "{} {} must be dense, but has the strides {}", name, x, x.strides());
}

void check_update(const Check& check, const ParameterUpdate& update, const Array& control) {
  const Array& weight = update.weight;
  check_dense(check, "a weight", weight, control);
  const Shape order = weight.layout().order();
  const auto check_twin = [&](std::string_view name, const Array& x) {
    check.activation(name, x, weight.shape(), weight);
    check.that(!x || x.layout().has_order(order), "{} must have its weight's memory order", name);
  };
  check_twin("a gradient", update.gradient);
  check_twin("a first moment", update.first_moment);
  check_twin("a second moment", update.second_moment);
  check_twin("an average", update.average);
  check_numbers(check, "lr", update.lr, 1, control);
  check_numbers(check, "steps", update.steps, 1, control);
  if (!update.gradient) return;

  const UpdateRule& rule = update.rule;
  check.that(rule.kind != UpdateRule::Kind::none, "a gradient needs a rule");
  const bool adaptive = rule.kind != UpdateRule::Kind::sgd;
  if (adaptive || rule.momentum != 0) check.present("the first moment", update.first_moment);
  check.that(update.second_moment.defined() == adaptive,
             "Adam takes a second moment, and SGD none");
}

}  // namespace

void gradient_norm(const Array& norm, std::span<const Array> gradients) {
  const Check check("gradient_norm");
  check_numbers(check, "the norm", norm, 1, norm);
  for (const Array& gradient : gradients) check_dense(check, "a gradient", gradient, norm);
  slots::gradient_norm(norm, gradients);
}

void plan_step(const Array& control, double max_norm, const optim::EmaOptions& ema,
               const std::optional<optim::LossScalingOptions>& scaling) {
  check_numbers(Check("plan_step"), "the control array", control, Control::size, control);
  constexpr optim::LossScalingOptions fixed{.growth_factor = 1, .backoff_factor = 1};
  slots::plan_step(control, max_norm, ema, scaling.value_or(fixed));
}

void update_parameters(const Array& control, std::span<const ParameterUpdate> updates) {
  const Check check("update_parameters");
  check_numbers(check, "the control array", control, Control::size, control);
  for (const ParameterUpdate& update : updates) check_update(check, update, control);
  slots::update_parameters(control, updates);
}

}  // namespace tapegrad::kernels
