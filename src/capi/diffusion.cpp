#include "tapegrad/kernels/diffusion.h"
#include "call.h"

using namespace tapegrad;
using capi::Call;
using capi::guard;

namespace {

TimestepEmbeddingOptions converted(const TapegradTimestepEmbeddingOptions* options) {
  if (options == nullptr) return {};
  return {.max_period = options->max_period,
          .flip_sin_to_cos = options->flip_sin_to_cos,
          .freq_shift = options->freq_shift};
}

}  // namespace

TapegradStatus tapegrad_timestep_embedding(const DLTensor* timesteps, int64_t dim,
                                           const TapegradTimestepEmbeddingOptions* options,
                                           DLManagedTensor** y) {
  return guard(__func__, {y}, [&](Call& c) {
    return kernels::timestep_embedding(c.in("timesteps", timesteps), dim, converted(options));
  });
}

TapegradStatus tapegrad_timestep_embedding_backward(const DLTensor* timesteps,
                                                    const TapegradTimestepEmbeddingOptions* options,
                                                    const DLTensor* dy, const DLTensor* dtimesteps,
                                                    bool add) {
  return guard(__func__, {}, [&](Call& c) {
    kernels::timestep_embedding_backward(c.in("timesteps", timesteps), converted(options),
                                         c.in("dy", dy), {c.out("dtimesteps", dtimesteps), add});
  });
}

TapegradStatus tapegrad_ddim_step(const DLTensor* x, const DLTensor* eps, double alpha,
                                  double alpha_prev, double sigma, DLManagedTensor** y) {
  return guard(__func__, {y}, [&](Call& c) {
    return kernels::ddim_step(c.in("x", x), c.in("eps", eps), {alpha, alpha_prev, sigma});
  });
}

TapegradStatus tapegrad_ddim_step_backward(const DLTensor* dy, double alpha, double alpha_prev,
                                           double sigma, const DLTensor* dx, const DLTensor* deps,
                                           bool add) {
  return guard(__func__, {}, [&](Call& c) {
    kernels::ddim_step_backward(c.in("dy", dy), {alpha, alpha_prev, sigma}, {c.out("dx", dx), add},
                                {c.out("deps", deps), add});
  });
}

TapegradStatus tapegrad_euler_step(const DLTensor* x, const DLTensor* eps, double sigma,
                                   double sigma_prev, DLManagedTensor** y) {
  return guard(__func__, {y}, [&](Call& c) {
    return kernels::euler_step(c.in("x", x), c.in("eps", eps), {sigma, sigma_prev});
  });
}

TapegradStatus tapegrad_euler_step_backward(const DLTensor* dy, double sigma, double sigma_prev,
                                            const DLTensor* dx, const DLTensor* deps, bool add) {
  return guard(__func__, {}, [&](Call& c) {
    kernels::euler_step_backward(c.in("dy", dy), {sigma, sigma_prev}, {c.out("dx", dx), add},
                                 {c.out("deps", deps), add});
  });
}

TapegradStatus tapegrad_dpmpp_2m_step(const DLTensor* x, const DLTensor* eps,
                                      const DLTensor* x0_prev, double sigma, double c_x,
                                      double c_x0, double c_x0_prev, DLManagedTensor** y,
                                      DLManagedTensor** x0) {
  return guard(__func__, {y, x0}, [&](Call& c) {
    const auto result = kernels::dpmpp_2m_step(
        c.in("x", x), c.in("eps", eps), c.in("x0_prev", x0_prev), {sigma, c_x, c_x0, c_x0_prev});
    return std::array{result.sample, result.x0};
  });
}

TapegradStatus tapegrad_dpmpp_2m_step_backward(const DLTensor* dy, const DLTensor* dx0,
                                               double sigma, double c_x, double c_x0,
                                               double c_x0_prev, const DLTensor* dx,
                                               const DLTensor* deps, const DLTensor* dx0_prev,
                                               bool add) {
  return guard(__func__, {}, [&](Call& c) {
    kernels::dpmpp_2m_step_backward({c.in("dy", dy), c.in("dx0", dx0)},
                                    {sigma, c_x, c_x0, c_x0_prev}, {c.out("dx", dx), add},
                                    {c.out("deps", deps), add}, {c.out("dx0_prev", dx0_prev), add});
  });
}
