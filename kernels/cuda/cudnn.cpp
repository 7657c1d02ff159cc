#include <algorithm>
#include <climits>
#include <map>

#include "kernels/cuda/cudnn_plan.h"
#include "kernels/cuda/device/accumulate.h"
#include "kernels/slots/conv.h"
#include "tapegrad/kernels/copy.h"

namespace tapegrad::kernels::gpu {
namespace {

/// x, the weight and y, each (N, C, D, H, W).
using Operands = std::array<Array, 3>;

constexpr size_t result_of(Pass pass) {
  if (pass == Pass::forward) return 2;
  return pass == Pass::input_gradient ? 0 : 1;
}

/// Without the depth where that plays no part, so 1-D and 2-D convolutions both pass as 2-D.
ConvProblem problem_of(Pass pass, const Operands& operands, const ConvGeometry& geometry) {
  const bool is_flat = geometry.padding[0] == 0 &&
                       std::ranges::all_of(operands, [](const Array& x) { return x.size(2) == 1; });
  const auto ints = [&](const auto& values) {
    std::vector<int> result(values.begin(), values.end());
    if (is_flat) result.erase(result.end() - 3);
    return result;
  };
  return {.pass = pass,
          .dtype = operands[0].dtype(),
          .x = ints(operands[0].shape()),
          .weight = ints(operands[1].shape()),
          .y = ints(operands[2].shape()),
          .padding = ints(geometry.padding),
          .stride = ints(geometry.stride),
          .dilation = ints(geometry.dilation),
          .groups = static_cast<int>(geometry.groups)};
}

ConvPlan& plan_for(const ConvProblem& problem) {
  // Clips of ever new lengths would fill it without end.
  constexpr size_t most_plans = 4096;
  thread_local std::map<ConvProblem, ConvPlan> plans;
  if (plans.size() == most_plans) plans.clear();
  return plans.try_emplace(problem, problem).first->second;
}

bool fits_int(const Operands& operands, const ConvGeometry& g) {
  const auto is_small = [](int64_t value) { return value <= INT_MAX; };
  return std::ranges::all_of(operands, is_small, &Array::numel) &&
         std::ranges::all_of(std::array{g.stride, g.padding, g.dilation},
                             [&](const auto& axes) { return std::ranges::all_of(axes, is_small); });
}

/// Tensor cores want channels-last arrays of one type that start on 16 bytes.
bool is_ready(const Array& x, Dtype dtype) {
  return x.dtype() == dtype && x.layout().has_order(channels_last(5)) &&
         reinterpret_cast<uintptr_t>(x.bytes()) % 16 == 0;
}

void run(ConvPlan& plan, size_t result, const Operands& operands, bool add) {
  const Dtype dtype = operands[0].dtype();
  Operands ready = operands;
  for (size_t i = 0; i < ready.size(); ++i) {
    if (is_ready(operands[i], dtype)) continue;
    ready[i] = Array::empty(operands[i].shape(), channels_last(5), dtype, cuda);
    if (i != result) copy(operands[i], ready[i]);
  }
  const bool is_direct = is_ready(operands[result], dtype);
  plan.run(ready[0], ready[1], ready[2], add && is_direct);
  if (is_direct || plan.status() != CUDNN_STATUS_SUCCESS) return;
  (add ? accumulate : copy)(ready[result], operands[result]);
}

bool convolve(Pass pass, const Operands& operands, const ConvGeometry& geometry, bool add,
              const Array& bias) {
  if (operands[0].dtype() == float64) return false;
  cudnnStatus_t status = CUDNN_STATUS_NOT_SUPPORTED_SHAPE;
  if (fits_int(operands, geometry)) {
    ConvPlan& plan = plan_for(problem_of(pass, operands, geometry));
    if (plan.status() == CUDNN_STATUS_SUCCESS) run(plan, result_of(pass), operands, add);
    status = plan.status();
  }
  if (status != CUDNN_STATUS_SUCCESS) {
    constexpr std::array names = {"input gradient", "weight gradient", "result"};
    warn_of_refusal("cuDNN",
                    text("the {} of a {} convolution of {} with {}", names[result_of(pass)],
                         operands[0].dtype(), operands[0], operands[1]),
                    cudnnGetErrorString(status));
    return false;
  }
  if (bias) accumulate(as_volume(bias), operands[result_of(pass)]);
  return true;
}

bool forward(const Array& x, const Array& weight, const Array& bias, const ConvGeometry& geometry,
             const Gradient& y) {
  return convolve(Pass::forward, {x, weight, y.array}, geometry, y.add, bias);
}

bool input_gradient(const Array& dy, const Array& weight, const Array& bias,
                    const ConvGeometry& geometry, const Gradient& dx) {
  return convolve(Pass::input_gradient, {dx.array, weight, dy}, geometry, dx.add, bias);
}

bool weight_gradient(const Array& x, const Array& dy, const ConvGeometry& geometry,
                     const Array& dweight) {
  return convolve(Pass::weight_gradient, {x, dweight, dy}, geometry, true, {});
}

const bool cudnn_filled = slots::conv_forward.set_tuned(cuda, forward) &&
                          slots::conv_input_gradient.set_tuned(cuda, input_gradient) &&
                          slots::conv_weight_gradient.set_tuned(cuda, weight_gradient);

}  // namespace
}  // namespace tapegrad::kernels::gpu
