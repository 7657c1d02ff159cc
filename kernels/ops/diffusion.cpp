#include "kernels/slots/diffusion.h"

#include <algorithm>
#include <cmath>

#include "kernels/checks.h"
#include "tapegrad/kernels/copy.h"
#include "tapegrad/kernels/elementwise.h"

namespace tapegrad::kernels {

TAPEGRAD_SLOT(timestep_embedding);
TAPEGRAD_SLOT(timestep_embedding_backward);

namespace {

/// The timesteps in the type that the embedding is computed in.
Array checked_timesteps(const Array& timesteps, int64_t dim,
                        const TimestepEmbeddingOptions& options) {
  const Check check("timestep_embedding");
  check.that(timesteps.dim() == 1, "the timesteps must be (N), but are {}", timesteps);
  check.that(dim > 0, "dim must be positive, but is {}", dim);
  check.that(options.max_period > 0, "max_period must be positive, but is {}", options.max_period);
  const int64_t half = dim / 2;
  check.that(half == 0 || options.freq_shift < static_cast<double>(half),
             "freq_shift must be below dim / 2, but they are {} and {}", options.freq_shift, half);
  return to(timesteps, timesteps.dtype() == float64 ? float64 : float32);
}

Array even_columns(const Array& y) { return y.narrow(1, 0, y.size(1) / 2 * 2); }

/// A step that is p x + q eps.
struct Weights {
  double p = 1;
  double q = 0;
};

double root(double value) { return std::sqrt(std::max(value, 0.0)); }

Weights ddim_weights(const DdimStepOptions& options) {
  const auto [alpha, alpha_prev, sigma] = options;
  require(alpha >= 0 && alpha <= 1 && alpha_prev >= 0 && alpha_prev <= 1,
          "ddim_step: alpha and alpha_prev must be from 0 to 1, but are {} and {}", alpha,
          alpha_prev);
  const double gain = alpha > 0 ? std::sqrt(alpha_prev / alpha) : 0;
  return {.p = gain, .q = root(1 - alpha_prev - (sigma * sigma)) - (gain * root(1 - alpha))};
}

Weights euler_weights(const EulerStepOptions& options) {
  return {.q = options.sigma_prev - options.sigma};
}

void check_like(const Check& check, const char* name, const Array& other, const Array& x) {
  check.floats("x", x);
  check.present(name, other);
  check.activation(name, other, x.shape(), x);
}

Elementwise combination(const Weights& weights) {
  return {.function = Function::combine, .p = weights.p, .q = weights.q};
}

Array step(const Check& check, const Array& x, const Array& eps, const Weights& weights) {
  check_like(check, "eps", eps, x);
  return elementwise(combination(weights), x, eps);
}

void step_backward(const Check& check, const Array& dy, const Weights& weights, const Gradient& dx,
                   const Gradient& deps) {
  check.floats("dy", dy);
  check.gradient("dx", dx, dy);
  check.gradient("deps", deps, dy);
  elementwise_into({.p = weights.p}, dy, {}, dx);
  elementwise_into({.p = weights.q}, dy, {}, deps);
}

}  // namespace

Array timestep_embedding(const Array& timesteps, int64_t dim,
                         const TimestepEmbeddingOptions& options) {
  const Array times = checked_timesteps(timesteps, dim, options);
  Array y = Array::empty({times.size(0), dim}, times.dtype(), times.device());
  if (dim % 2 != 0) fill(y.select(1, -1), 0);
  slots::timestep_embedding(times, options, even_columns(y));
  return y;
}

void timestep_embedding_backward(const Array& timesteps, const TimestepEmbeddingOptions& options,
                                 const Array& dy, const Gradient& dtimesteps) {
  const Check check("timestep_embedding");
  check.floats("dy", dy, 2);
  const Array times = checked_timesteps(timesteps, dy.size(1), options);
  check.incoming(dy, {times.size(0), dy.size(1)}, times);
  check.gradient("dtimesteps", dtimesteps, times);
  if (dtimesteps) slots::timestep_embedding_backward(times, options, even_columns(dy), dtimesteps);
}

Array ddim_step(const Array& x, const Array& eps, const DdimStepOptions& options) {
  return step(Check("ddim_step"), x, eps, ddim_weights(options));
}

void ddim_step_backward(const Array& dy, const DdimStepOptions& options, const Gradient& dx,
                        const Gradient& deps) {
  step_backward(Check("ddim_step"), dy, ddim_weights(options), dx, deps);
}

Array euler_step(const Array& x, const Array& eps, const EulerStepOptions& options) {
  return step(Check("euler_step"), x, eps, euler_weights(options));
}

void euler_step_backward(const Array& dy, const EulerStepOptions& options, const Gradient& dx,
                         const Gradient& deps) {
  step_backward(Check("euler_step"), dy, euler_weights(options), dx, deps);
}

Dpmpp2mResult<Array> dpmpp_2m_step(const Array& x, const Array& eps, const Array& x0_prev,
                                   const Dpmpp2mStepOptions& options) {
  const Check check("dpmpp_2m_step");
  check_like(check, "x0_prev", x0_prev, x);
  const Array x0 = step(check, x, eps, {.q = -options.sigma});
  const Array sample = elementwise(combination({options.c_x, options.c_x0}), x, x0);
  if (options.c_x0_prev != 0)
    elementwise_into({.p = options.c_x0_prev}, x0_prev, {}, {sample, true});
  return {.sample = sample, .x0 = x0};
}

void dpmpp_2m_step_backward(const Dpmpp2mResult<Array>& dy, const Dpmpp2mStepOptions& options,
                            const Gradient& dx, const Gradient& deps, const Gradient& dx0_prev) {
  const Check check("dpmpp_2m_step");
  check.floats("dy", dy.sample);
  check.incoming(dy.x0, dy.sample.shape(), dy.sample);
  check.gradient("dx", dx, dy.sample);
  check.gradient("deps", deps, dy.sample);
  check.gradient("dx0_prev", dx0_prev, dy.sample);
  const auto [sigma, c_x, c_x0, c_x0_prev] = options;
  elementwise_into(combination({c_x + c_x0, 1}), dy.sample, dy.x0, dx);
  elementwise_into(combination({-sigma * c_x0, -sigma}), dy.sample, dy.x0, deps);
  elementwise_into({.p = c_x0_prev}, dy.sample, {}, dx0_prev);
}

}  // namespace tapegrad::kernels
