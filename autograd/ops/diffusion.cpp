#include "tapegrad/autograd/ops/diffusion.h"

#include <cmath>

#include "autograd/onnx/tracer.h"
#include "autograd/ops/tangents.h"
#include "tapegrad/autograd/ops/shape.h"
#include "tapegrad/autograd/record.h"

namespace tapegrad {
namespace {

/// Each wave moves by its frequency times the other one.
Tensor embedding_tangent(const Tensor& y, const Tensor& v,
                         const TimestepEmbeddingOptions& options) {
  const int64_t half = y.size(1) / 2;
  const double decay =
      -std::log(options.max_period) / (static_cast<double>(half) - options.freq_shift);
  const Tensor turn = v.unsqueeze(1) * (arange(half, y.options()) * decay).exp() *
                      (options.flip_sin_to_cos ? -1 : 1);
  return pad(cat({turn * y.narrow(1, half, half), -turn * y.narrow(1, 0, half)}, 1),
             {0, y.size(1) % 2});
}

template <class Step, class Options>
Tangent step_tangent(Step step, const Options& options) {
  return {[=](Inputs /*x*/, Inputs v) {
            return step(tangents::or_zeros(v, 0), tangents::or_zeros(v, 1), options);
          },
          Tangent::Reads::nothing};
}

}  // namespace

Tensor timestep_embedding(const Tensor& timesteps, int64_t dim,
                          const TimestepEmbeddingOptions& options) {
  const Tensor times = is_half(timesteps.dtype()) ? timesteps.to(float32) : timesteps;
  onnx::Tracer::note_arguments(options);
  return record("timestep_embedding", kernels::timestep_embedding(times.array(), dim, options),
                {times},
                [times = save(times), options](const Array& dy, Gradients& dx) {
                  kernels::timestep_embedding_backward(*times, options, dy, dx[0]);
                },
                {[options](Inputs y, Inputs v) { return embedding_tangent(y[0], v[0], options); },
                 Tangent::Reads::results});
}

Tensor ddim_step(const Tensor& x, const Tensor& eps, const DdimStepOptions& options) {
  return record(
      "ddim_step", kernels::ddim_step(x.array(), eps.array(), options), {x, eps},
      [options](const Array& dy, Gradients& dx) {
        kernels::ddim_step_backward(dy, options, dx[0], dx[1]);
      },
      step_tangent(ddim_step, options));
}

Tensor euler_step(const Tensor& x, const Tensor& eps, const EulerStepOptions& options) {
  return record(
      "euler_step", kernels::euler_step(x.array(), eps.array(), options), {x, eps},
      [options](const Array& dy, Gradients& dx) {
        kernels::euler_step_backward(dy, options, dx[0], dx[1]);
      },
      step_tangent(euler_step, options));
}

Dpmpp2mResult<Tensor> dpmpp_2m_step(const Tensor& x, const Tensor& eps, const Tensor& x0_prev,
                                    const Dpmpp2mStepOptions& options) {
  const auto [sample, x0] =
      kernels::dpmpp_2m_step(x.array(), eps.array(), x0_prev.array(), options);
  const std::vector<Tensor> results = record(
      "dpmpp_2m_step", std::vector{sample, x0}, {x, eps, x0_prev},
      [options](std::span<const Array> dy, Gradients& dx) {
        kernels::dpmpp_2m_step_backward({dy[0], dy[1]}, options, dx[0], dx[1], dx[2]);
      },
      {[options](Inputs /*x*/, Inputs v) {
         using tangents::or_zeros;
         const auto moved = dpmpp_2m_step(or_zeros(v, 0), or_zeros(v, 1), or_zeros(v, 2), options);
         return std::vector{moved.sample, moved.x0};
       },
       Tangent::Reads::nothing});
  return {.sample = results[0], .x0 = results[1]};
}

}  // namespace tapegrad
