#include "kernels/slots/optimizer.h"

#include "kernels/portable/update_target.h"

namespace tapegrad::kernels {
namespace {

constexpr int64_t norm_block = 4096;

/// Writes the sum of squares of each block of x.
template <class T>
void sum_squares(const Array& x, double* sums) {
  const T* values = x.data<const T>();
  const int64_t count = x.numel();
  sum_rows<double>(
      ceil_div(count, norm_block), std::min(count, norm_block),
      [=] TAPEGRAD_HD(int64_t block, int64_t j) {
        const int64_t i = (block * norm_block) + j;
        const double value = i < count ? values[i] : 0;
        return value * value;
      },
      [=] TAPEGRAD_HD(int64_t block, double sum) { sums[block] = sum; });
}

void gradient_norm(const Array& norm, const std::span<const Array>& gradients) {
  int64_t blocks = 0;
  for (const Array& gradient : gradients) blocks += ceil_div(gradient.numel(), norm_block);
  const Array partial = Array::empty({blocks}, float64, norm.device());
  auto* sums = partial.data<double>();

  double* next = sums;
  for (const Array& gradient : gradients) {
    (gradient.dtype() == float64 ? sum_squares<double> : sum_squares<float>)(gradient, next);
    next += ceil_div(gradient.numel(), norm_block);
  }
  auto* result = norm.data<double>();
  sum_rows<double>(
      1, blocks, [=] TAPEGRAD_HD(int64_t /*row*/, int64_t block) { return sums[block]; },
      [=] TAPEGRAD_HD(int64_t /*row*/, double sum) { *result = std::sqrt(sum); });
}

TAPEGRAD_HD double average_share(const optim::EmaOptions& ema, double updates) {
  double early = 0;
  if (ema.warmup == optim::EmaWarmup::ratio) early = 9 / (10 + updates);
  if (ema.warmup == optim::EmaWarmup::power) early = std::pow(1 + updates, -ema.power);
  return std::fmax(early, 1 - ema.decay);
}

TAPEGRAD_HD void adjust_scale(double* control, bool skipped,
                              const optim::LossScalingOptions& scaling) {
  // The bounds keep the scale and its reciprocal finite in float32.
  double& scale = control[Control::loss_scale];
  double& good_steps = control[Control::good_steps];
  good_steps = skipped ? 0 : good_steps + 1;
  if (skipped) scale = std::fmax(scale * scaling.backoff_factor, 0x1p-100);
  if (good_steps >= static_cast<double>(scaling.growth_interval)) {
    scale = std::fmin(scale * scaling.growth_factor, 0x1p100);
    good_steps = 0;
  }
}

void plan_step(const Array& array, const double& max_norm, const optim::EmaOptions& ema,
               const optim::LossScalingOptions& scaling) {
  auto* control = array.data<double>();
  for_each(1, 1, [=] TAPEGRAD_HD(int64_t /*only*/) {
    const double norm = control[Control::norm] / control[Control::loss_scale];
    const bool skipped = !std::isfinite(norm);
    const double clip = max_norm > 0 ? std::fmin(max_norm / (norm + 1e-6), 1.0) : 1;
    control[Control::norm] = norm;
    control[Control::skipped] = skipped ? 1 : 0;
    control[Control::gradient_factor] = clip / control[Control::loss_scale];
    control[Control::average_share] = average_share(ema, control[Control::steps]);
    control[Control::steps] += skipped ? 0 : 1;
    adjust_scale(control, skipped, scaling);
  });
}

template <class T>
void update_one(const double* control, const ParameterUpdate& update) {
  const UpdateTarget<T> target(update);
  const double* lr = update.lr.data<const double>();
  auto* steps = update.steps.data<double>();
  const UpdateRule rule = update.rule;

  const Array scratch = Array::empty({sizeof(UpdateFactors<T>)}, uint8, update.weight.device());
  auto* factors = reinterpret_cast<UpdateFactors<T>*>(scratch.bytes());
  for_each(1, 1, [=] TAPEGRAD_HD(int64_t /*only*/) {
    *factors = update_factors<T>(rule, control, *lr, *steps + 1);
    if (target.gradient != nullptr && control[Control::skipped] == 0) *steps += 1;
  });

  for_each(update.weight.numel(), 8, [=] TAPEGRAD_HD(int64_t i) {
    if (control[Control::skipped] == 0) target.update(i, *factors);
  });
}

void update_parameters(const Array& control, const std::span<const ParameterUpdate>& updates) {
  for (const ParameterUpdate& update : updates) {
    const auto run = update.weight.dtype() == float64 ? update_one<double> : update_one<float>;
    run(control.data<double>(), update);
  }
}

const bool filled = slots::gradient_norm.set_plain(this_device, gradient_norm) &&
                    slots::plan_step.set_plain(this_device, plan_step) &&
                    slots::update_parameters.set_plain(this_device, update_parameters);

}  // namespace
}  // namespace tapegrad::kernels
