#include "tapegrad/autograd/ops/norm.h"

#include "autograd/onnx/tracer.h"
#include "autograd/ops/tangents.h"
#include "core/check.h"
#include "tapegrad/autograd/ops/reduce.h"
#include "tapegrad/autograd/ops/unary.h"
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

Tensor batch_norm_tangent(Inputs x, Inputs v, const BatchNormOptions& options) {
  using namespace tangents;
  Dims dims = dims_between(2, x[0].dim());
  dims.push_back(0);
  if (options.training)
    return per_channel_affine(standardized({x[0], v[0]}, dims, options.eps), x, v).change;
  const Tensor scale = per_channel(rsqrt(x[4] + options.eps), x[0]);
  return per_channel_affine({(x[0] - per_channel(x[3], x[0])) * scale, times(v[0], scale)}, x, v)
      .change;
}

/// Of layer_norm, or of rms_norm, which has no bias.
Tangent trailing_norm_tangent(double eps) {
  return [eps](Inputs x, Inputs v) {
    using namespace tangents;
    const bool centre = x.size() == 3;
    const Moving bias = centre ? Moving{x[2], v[2]} : Moving();
    const int rank = std::max({x[1].dim(), bias.value.dim(), 1});
    const Moving normed = standardized({x[0], v[0]}, dims_between(-rank, 0), eps, centre);
    return scaled_and_shifted(normed, {x[1], v[1]}, bias).change;
  };
}

std::vector<Tensor> unfused_weight_norm(Inputs in) {
  // The new dimension keeps the list from being empty, which would mean all.
  Dims dims = 0;
  for (int dim = 0; dim < in[1].dim(); ++dim) {
    if (in[1].size(dim) == 1) dims.push_back(dim + 1);
  }
  return {in[0] * in[1] / norm(in[0].unsqueeze(0), dims, true)[0].clamp(kernels::weight_norm_eps)};
}

}  // namespace

Tensor batch_norm(const Tensor& x, const Tensor& weight, const Tensor& bias,
                  const Tensor& running_mean, const Tensor& running_var,
                  const BatchNormOptions& options) {
  onnx::Tracer::note_arguments(options);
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
  return record(
      "batch_norm", y, inputs,
      [x = save(x), weight = save(weight), moments = SavedMoments(moments), options](
          const Array& dy, Gradients& dx) {
        kernels::batch_norm_backward(*x, *weight, *moments, options, dy, dx[0], dx.accumulator(1),
                                     dx.accumulator(2));
      },
      [options](Inputs x, Inputs v) { return batch_norm_tangent(x, v, options); });
}

Tensor layer_norm(const Tensor& x, const Tensor& weight, const Tensor& bias, double eps) {
  onnx::Tracer::note_arguments(eps);
  const auto [y, moments] = kernels::layer_norm(x.array(), weight.array(), bias.array(), eps);
  return record(
      "layer_norm", y, {x, weight, bias},
      [x = save(x), weight = save(weight), moments = SavedMoments(moments)](const Array& dy,
                                                                            Gradients& dx) {
        kernels::layer_norm_backward(*x, *weight, *moments, dy, dx[0], dx.accumulator(1),
                                     dx.accumulator(2));
      },
      trailing_norm_tangent(eps));
}

Tensor rms_norm(const Tensor& x, const Tensor& weight, double eps) {
  onnx::Tracer::note_arguments(eps);
  const auto [y, moments] = kernels::rms_norm(x.array(), weight.array(), eps);
  return record(
      "rms_norm", y, {x, weight},
      [x = save(x), weight = save(weight), moments = SavedMoments(moments)](const Array& dy,
                                                                            Gradients& dx) {
        kernels::rms_norm_backward(*x, *weight, *moments, dy, dx[0], dx.accumulator(1));
      },
      trailing_norm_tangent(eps));
}

Tensor normalize(const Tensor& x, int dim, double eps) {
  const auto [y, moments] = kernels::normalize(x.array(), dim, eps);
  return record(
      "normalize", y, {x},
      [x = save(x), moments = SavedMoments(moments), eps](const Array& dy, Gradients& dx) {
        kernels::normalize_backward(*x, *moments, eps, dy, dx[0]);
      },
      tangent_of([dim, eps](Inputs in) {
        return std::vector{in[0] / norm(in[0], dim, true).clamp(eps)};
      }));
}

Tensor weight_norm(const Tensor& v, const Tensor& g) {
  const auto [y, moments] = kernels::weight_norm(v.array(), g.array());
  return record(
      "weight_norm", y, {v, g},
      [v = save(v), g = save(g), moments = SavedMoments(moments)](const Array& dy, Gradients& dx) {
        kernels::weight_norm_backward(*v, *g, *moments, dy, dx[0], dx.accumulator(1));
      },
      tangent_of(unfused_weight_norm));
}

}  // namespace tapegrad
