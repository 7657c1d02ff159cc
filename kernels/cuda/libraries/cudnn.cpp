#include <algorithm>

#include "kernels/cuda/job.h"
#include "kernels/cuda/libraries/cudnn_plan.h"
#include "kernels/cuda/libraries/plan_cache.h"
#include "kernels/cuda/runtime.h"
#include "kernels/slots/conv.h"
#include "tapegrad/kernels/copy.h"

namespace tapegrad::kernels::gpu {
namespace {

/// By role, each (N, C, D, H, W).
using ConvArrays = std::array<Array, role_count>;

/// Without the depth where that plays no part, so 1-D and 2-D convolutions both pass as 2-D.
ConvProblem problem_of(Role result, const ConvArrays& arrays, const ConvGeometry& geometry) {
  const bool is_flat = geometry.padding[0] == 0 && std::ranges::all_of(arrays, [](const Array& x) {
                         return !x || x.size(2) == 1;
                       });
  const auto spatial = [&](const auto& values) {
    std::vector<int64_t> kept(values.begin(), values.end());
    if (is_flat && !kept.empty()) kept.erase(kept.end() - 3);
    return kept;
  };
  ConvProblem problem = {.result = result,
                         .dtype = arrays[x_role].dtype(),
                         .padding = spatial(geometry.padding),
                         .stride = spatial(geometry.stride),
                         .dilation = spatial(geometry.dilation)};
  for (size_t role = 0; role < role_count; ++role)
    problem.sizes[role] = spatial(arrays[role].shape());
  return problem;
}

/// Tensor cores want channels-last arrays of one type that start on 16 bytes.
bool is_ready(const Array& x, Dtype dtype) {
  return x.dtype() == dtype && x.layout().has_order(channels_last(5)) && address_of(x) % 16 == 0;
}

/// With `add`, the result is added to its array even if the plan does not do that.
bool run(ConvPlan& plan, Role result, const ConvArrays& arrays, bool add) {
  if (!plan.refusal().empty()) return false;
  const Dtype dtype = arrays[x_role].dtype();
  ConvArrays ready = arrays;
  for (size_t role = 0; role < role_count; ++role) {
    if (!arrays[role] || is_ready(arrays[role], dtype)) continue;
    ready[role] = Array::empty(arrays[role].shape(), channels_last(5), dtype, cuda);
    if (role != result) copy(arrays[role], ready[role]);
  }
  if (!plan.run(ready)) return false;
  if (!is_ready(arrays[result], dtype)) assign(ready[result], {arrays[result], add});
  return true;
}

bool compute(Role result, const ConvArrays& arrays, const ConvGeometry& geometry, bool add) {
  const Array& x = arrays[x_role];
  if (x.dtype() == float64) return false;
  ConvProblem problem = problem_of(result, arrays, geometry);
  problem.adds = add && is_ready(arrays[result], x.dtype());
  ConvPlan& plan = plan_for<ConvPlan>(problem);
  if (run(plan, result, arrays, add)) return true;
  constexpr std::array names = {"input gradient", "weight gradient", "result"};
  warn_of_refusal("cuDNN",
                  text("the {} of a {} convolution of {} with {}", names[result], x.dtype(), x,
                       arrays[weight_role]),
                  plan.refusal());
  return false;
}

/// For a bias that no plan takes. It goes first, so a graph can write it while x is being computed.
bool after_bias(const decltype(slots::conv_forward)& slot, const Array& x, const Array& weight,
                const Array& bias, const ConvGeometry& geometry, const Gradient& out) {
  assign(as_volume(bias), out);
  slot(x, weight, {}, geometry, {out.array, true});
  return true;
}

bool finished_forward(const Array& x, const Array& weight, const ConvGeometry& geometry,
                      const ConvEpilogue& epilogue, const Array& y) {
  // These are the cases that cuDNN has kernels for. It takes long to find out that it has none.
  const Array& bias = epilogue.bias;
  const bool is_shared = bias && (bias.size(0) == 1 || bias.stride(0) == 0);
  if (!is_shared || x.dtype() == float64 || geometry.groups > 1 || x.size(2) > 1) return false;
  const ConvArrays arrays = {x, weight, y, epilogue.residual, as_volume(bias.narrow(0, 0, 1))};
  ConvProblem problem = problem_of(y_role, arrays, geometry);
  problem.relu = epilogue.relu;
  return run(plan_for<ConvPlan>(problem), y_role, arrays, false);
}

bool forward(const Array& x, const Array& weight, const Array& bias, const ConvGeometry& geometry,
             const Gradient& y) {
  if (!bias) return compute(y_role, {x, weight, y.array}, geometry, y.add);
  return finished_forward(x, weight, geometry, {bias, y.add ? y.array : Array()}, y.array) ||
         after_bias(slots::conv_forward, x, weight, bias, geometry, y);
}

bool input_gradient(const Array& dy, const Array& weight, const Array& bias,
                    const ConvGeometry& geometry, const Gradient& dx) {
  if (bias) return after_bias(slots::conv_input_gradient, dy, weight, bias, geometry, dx);
  return compute(x_role, {dx.array, weight, dy}, geometry, dx.add);
}

bool weight_gradient(const Array& x, const Array& dy, const ConvGeometry& geometry,
                     const Array& dweight) {
  return compute(weight_role, {x, dweight, dy}, geometry, true);
}

const bool cudnn_filled = slots::conv_forward.set_tuned(cuda, forward) &&
                          slots::conv_with_epilogue.set_tuned(cuda, finished_forward) &&
                          slots::conv_input_gradient.set_tuned(cuda, input_gradient) &&
                          slots::conv_weight_gradient.set_tuned(cuda, weight_gradient);

}  // namespace
}  // namespace tapegrad::kernels::gpu
