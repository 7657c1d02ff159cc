#include "tapegrad/autograd/ops/group_norm.h"

#include "autograd/onnx/tracer.h"
#include "autograd/ops/tangents.h"
#include "tapegrad/autograd/record.h"

namespace tapegrad {
namespace {

Tensor group_norm_tangent(Inputs x, Inputs v, const GroupNormOptions& options) {
  const auto grouped = [&](const Tensor& t) {
    return t.defined() ? t.unflatten(1, {options.groups, t.size(1) / options.groups}) : t;
  };
  const auto flat = [](const Tensor& t) { return t.defined() ? t.flatten(1, 2) : t; };
  const auto [value, change] = tangents::standardized(
      {grouped(x[0]), grouped(v[0])}, tangents::dims_between(2, x[0].dim() + 1), options.eps);
  const tangents::Moving y = tangents::per_channel_affine({flat(value), flat(change)}, x, v);
  if (!options.silu) return y.change;
  return tangents::of_elementwise({.function = kernels::Function::silu}, {y.value, {}},
                                  {y.change, {}});
}

}  // namespace

Tensor group_norm(const Tensor& x, const Tensor& weight, const Tensor& bias,
                  const GroupNormOptions& options) {
  onnx::Tracer::note_arguments(options);
  const auto [y, moments] = kernels::group_norm(x.array(), weight.array(), bias.array(), options);
  return record(
      "group_norm", y, {x, weight, bias},
      [x = save(x), weight = save(weight), bias = save(bias), mean = save(moments.mean),
       rstd = save(moments.rstd), options](const Array& dy, Gradients& dx) {
        kernels::group_norm_backward(*x, *weight, *bias, {*mean, *rstd}, options, dy, dx[0],
                                     dx.accumulator(1), dx.accumulator(2));
      },
      [options](Inputs x, Inputs v) { return group_norm_tangent(x, v, options); });
}

}  // namespace tapegrad
