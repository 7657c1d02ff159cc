#include "tapegrad/autograd/ops/group_norm.h"

#include "tapegrad/autograd/record.h"

namespace tapegrad {

Tensor group_norm(const Tensor& x, const Tensor& weight, const Tensor& bias,
                  const GroupNormOptions& options) {
  const auto [y, moments] = kernels::group_norm(x.array(), weight.array(), bias.array(), options);
  return record("group_norm", y, {x, weight, bias},
                [x = save(x), weight = save(weight), bias = save(bias), mean = save(moments.mean),
                 rstd = save(moments.rstd), options](const Array& dy, Gradients& dx) {
                  kernels::group_norm_backward(*x, *weight, *bias, {*mean, *rstd}, options, dy,
                                               dx[0], dx.accumulator(1), dx.accumulator(2));
                });
}

}  // namespace tapegrad
