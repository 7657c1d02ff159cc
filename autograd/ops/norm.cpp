#include "tapegrad/autograd/ops/norm.h"

#include "core/check.h"
#include "tapegrad/autograd/record.h"
#include "tapegrad/kernels/norm.h"

namespace tapegrad {
namespace {

/// Moments belong to the op alone, but go through save() so that checkpoint() can leave them out.
struct SavedMoments {
  explicit SavedMoments(const kernels::Moments& moments) : mean(moments.mean), rstd(moments.rstd) {}
  kernels::Moments operator*() const { return {.mean = *mean, .rstd = *rstd}; }

  Saved mean;
  Saved rstd;
};

}  // namespace

Tensor batch_norm(const Tensor& x, const Tensor& weight, const Tensor& bias,
                  const Tensor& running_mean, const Tensor& running_var,
                  const BatchNormOptions& options) {
  require(!running_mean.requires_grad() && !running_var.requires_grad(),
          "batch_norm: no gradient flows to the running statistics; detach() them");
  const bool skip_update = options.training && is_rerun();
  Array mean = skip_update ? Array() : running_mean.array();
  Array variance = skip_update ? Array() : running_var.array();
  const auto [y, moments] =
      kernels::batch_norm(x.array(), weight.array(), bias.array(), mean, variance, options);
  if (options.training && mean) mean.mark_written();
  if (options.training && variance) variance.mark_written();
  std::vector<Tensor> inputs = {x, weight, bias};
  if (!options.training) inputs.insert(inputs.end(), {running_mean, running_var});
  return record("batch_norm", y, inputs,
                [x = save(x), weight = save(weight), moments = SavedMoments(moments), options](
                    const Array& dy, Gradients& dx) {
                  kernels::batch_norm_backward(*x, *weight, *moments, options, dy, dx[0],
                                               dx.accumulator(1), dx.accumulator(2));
                });
}

Tensor layer_norm(const Tensor& x, const Tensor& weight, const Tensor& bias, double eps) {
  const auto [y, moments] = kernels::layer_norm(x.array(), weight.array(), bias.array(), eps);
  return record("layer_norm", y, {x, weight, bias},
                [x = save(x), weight = save(weight), moments = SavedMoments(moments)](
                    const Array& dy, Gradients& dx) {
                  kernels::layer_norm_backward(*x, *weight, *moments, dy, dx[0], dx.accumulator(1),
                                               dx.accumulator(2));
                });
}

Tensor rms_norm(const Tensor& x, const Tensor& weight, double eps) {
  const auto [y, moments] = kernels::rms_norm(x.array(), weight.array(), eps);
  return record("rms_norm", y, {x, weight},
                [x = save(x), weight = save(weight), moments = SavedMoments(moments)](
                    const Array& dy, Gradients& dx) {
                  kernels::rms_norm_backward(*x, *weight, *moments, dy, dx[0], dx.accumulator(1));
                });
}

Tensor normalize(const Tensor& x, int dim, double eps) {
  const auto [y, moments] = kernels::normalize(x.array(), dim, eps);
  return record(
      "normalize", y, {x},
      [x = save(x), moments = SavedMoments(moments), eps](const Array& dy, Gradients& dx) {
        kernels::normalize_backward(*x, *moments, eps, dy, dx[0]);
      });
}

Tensor weight_norm(const Tensor& v, const Tensor& g) {
  const auto [y, moments] = kernels::weight_norm(v.array(), g.array());
  return record(
      "weight_norm", y, {v, g},
      [v = save(v), g = save(g), moments = SavedMoments(moments)](const Array& dy, Gradients& dx) {
        kernels::weight_norm_backward(*v, *g, *moments, dy, dx[0], dx.accumulator(1));
      });
}

}  // namespace tapegrad
