#include "tapegrad/autograd/ops/diffusion.h"

#include "tapegrad/autograd/record.h"

namespace tapegrad {

Tensor timestep_embedding(const Tensor& timesteps, int64_t dim,
                          const TimestepEmbeddingOptions& options) {
  const Tensor times = is_half(timesteps.dtype()) ? timesteps.to(float32) : timesteps;
  return record("timestep_embedding", kernels::timestep_embedding(times.array(), dim, options),
                {times}, [times = save(times), options](const Array& dy, Gradients& dx) {
                  kernels::timestep_embedding_backward(*times, options, dy, dx[0]);
                });
}

Tensor ddim_step(const Tensor& x, const Tensor& eps, const DdimStepOptions& options) {
  return record("ddim_step", kernels::ddim_step(x.array(), eps.array(), options), {x, eps},
                [options](const Array& dy, Gradients& dx) {
                  kernels::ddim_step_backward(dy, options, dx[0], dx[1]);
                });
}

Tensor euler_step(const Tensor& x, const Tensor& eps, const EulerStepOptions& options) {
  return record("euler_step", kernels::euler_step(x.array(), eps.array(), options), {x, eps},
                [options](const Array& dy, Gradients& dx) {
                  kernels::euler_step_backward(dy, options, dx[0], dx[1]);
                });
}

Dpmpp2mResult<Tensor> dpmpp_2m_step(const Tensor& x, const Tensor& eps, const Tensor& x0_prev,
                                    const Dpmpp2mStepOptions& options) {
  const auto [sample, x0] =
      kernels::dpmpp_2m_step(x.array(), eps.array(), x0_prev.array(), options);
  const std::vector<Tensor> results =
      record("dpmpp_2m_step", std::vector{sample, x0}, {x, eps, x0_prev},
             [options](std::span<const Array> dy, Gradients& dx) {
               kernels::dpmpp_2m_step_backward({dy[0], dy[1]}, options, dx[0], dx[1], dx[2]);
             });
  return {.sample = results[0], .x0 = results[1]};
}

}  // namespace tapegrad
