#include "kernels/cuda/libraries/cudnn_plan.h"

#include <algorithm>
#include <exception>
#include <tuple>
#include <utility>

#include "kernels/cuda/job.h"
#include "kernels/cuda/libraries/cudnn_descriptor.h"
#include "kernels/cuda/per_thread.h"

namespace tapegrad::kernels::gpu {
namespace {

/// Transforms can ask for gigabytes, and are then no faster than the next offer.
constexpr int64_t workspace_limit = int64_t{1} << 30;

cudnnHandle_t new_cudnn() {
  cudnnHandle_t handle = nullptr;
  check(cudnnCreate(&handle), "cudnnCreate");
  return handle;
}

cudnnHandle_t cudnn() { return per_thread<new_cudnn>(); }

/// A number from role_count on is that of a float32 tensor that never reaches memory.
Descriptor tensor(const ConvProblem& p, int64_t number) {
  const bool is_virtual = number >= role_count;
  const std::vector<int64_t>& sizes = p.sizes[is_virtual ? int64_t{y_role} : number];
  // cuDNN tells the layout from the strides, so those of single-entry dimensions are dense too.
  const Shape order = channels_last(static_cast<int>(sizes.size()));
  std::vector<int64_t> strides(sizes.size());
  int64_t stride = 1;
  for (int i = order.size() - 1; i >= 0; stride *= sizes[order[i--]]) strides[order[i]] = stride;
  const cudnnDataType_t half = p.dtype == bfloat16 ? CUDNN_DATA_BFLOAT16 : CUDNN_DATA_HALF;
  return Descriptor(CUDNN_BACKEND_TENSOR_DESCRIPTOR)
      .set(CUDNN_ATTR_TENSOR_UNIQUE_ID, {number})
      .set(CUDNN_ATTR_TENSOR_DATA_TYPE, CUDNN_TYPE_DATA_TYPE,
           is_virtual || p.dtype == float32 ? CUDNN_DATA_FLOAT : half)
      .set(CUDNN_ATTR_TENSOR_DIMENSIONS, sizes)
      .set(CUDNN_ATTR_TENSOR_STRIDES, strides)
      .set(CUDNN_ATTR_TENSOR_BYTE_ALIGNMENT, {16})
      .set(CUDNN_ATTR_TENSOR_IS_VIRTUAL, CUDNN_TYPE_BOOLEAN, is_virtual)
      .finalized();
}

Descriptor convolution(const ConvProblem& p, const Descriptor& y) {
  struct Names {
    cudnnBackendDescriptorType_t operation;
    Descriptor::Name x, weight, y, settings, alpha, beta;
  };
  // By the result's role.
  constexpr std::array<Names, 3> all_names = {{
      {CUDNN_BACKEND_OPERATION_CONVOLUTION_BACKWARD_DATA_DESCRIPTOR,
       CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_DATA_DX, CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_DATA_W,
       CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_DATA_DY,
       CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_DATA_CONV_DESC,
       CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_DATA_ALPHA,
       CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_DATA_BETA},
      {CUDNN_BACKEND_OPERATION_CONVOLUTION_BACKWARD_FILTER_DESCRIPTOR,
       CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_FILTER_X,
       CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_FILTER_DW,
       CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_FILTER_DY,
       CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_FILTER_CONV_DESC,
       CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_FILTER_ALPHA,
       CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_FILTER_BETA},
      {CUDNN_BACKEND_OPERATION_CONVOLUTION_FORWARD_DESCRIPTOR,
       CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_X, CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_W,
       CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_Y,
       CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_CONV_DESC,
       CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_ALPHA,
       CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_BETA},
  }};
  const Descriptor settings =
      Descriptor(CUDNN_BACKEND_CONVOLUTION_DESCRIPTOR)
          .set(CUDNN_ATTR_CONVOLUTION_SPATIAL_DIMS, {std::ssize(p.stride)})
          .set(CUDNN_ATTR_CONVOLUTION_COMP_TYPE, CUDNN_TYPE_DATA_TYPE, CUDNN_DATA_FLOAT)
          .set(CUDNN_ATTR_CONVOLUTION_CONV_MODE, CUDNN_TYPE_CONVOLUTION_MODE,
               CUDNN_CROSS_CORRELATION)
          .set(CUDNN_ATTR_CONVOLUTION_PRE_PADDINGS, p.padding)
          .set(CUDNN_ATTR_CONVOLUTION_POST_PADDINGS, p.padding)
          .set(CUDNN_ATTR_CONVOLUTION_FILTER_STRIDES, p.stride)
          .set(CUDNN_ATTR_CONVOLUTION_DILATIONS, p.dilation)
          .finalized();
  const Names& names = all_names[p.result];
  return Descriptor(names.operation)
      .set(names.x, tensor(p, x_role))
      .set(names.weight, tensor(p, weight_role))
      .set(names.y, y)
      .set(names.settings, settings)
      .set(names.alpha, CUDNN_TYPE_FLOAT, 1.0F)
      .set(names.beta, CUDNN_TYPE_FLOAT, p.adds ? 1.0F : 0.0F)
      .finalized();
}

/// Adds the array of that role, or for role_count applies ReLU.
Descriptor pointwise(const ConvProblem& p, Role added, const Descriptor& x, const Descriptor& y) {
  const bool is_relu = added == role_count;
  Descriptor operation(CUDNN_BACKEND_OPERATION_POINTWISE_DESCRIPTOR);
  if (!is_relu) operation.set(CUDNN_ATTR_OPERATION_POINTWISE_BDESC, tensor(p, added));
  const Descriptor function =
      Descriptor(CUDNN_BACKEND_POINTWISE_DESCRIPTOR)
          .set(CUDNN_ATTR_POINTWISE_MODE, CUDNN_TYPE_POINTWISE_MODE,
               is_relu ? CUDNN_POINTWISE_RELU_FWD : CUDNN_POINTWISE_ADD)
          .set(CUDNN_ATTR_POINTWISE_MATH_PREC, CUDNN_TYPE_DATA_TYPE, CUDNN_DATA_FLOAT)
          .finalized();
  return operation.set(CUDNN_ATTR_OPERATION_POINTWISE_PW_DESCRIPTOR, function)
      .set(CUDNN_ATTR_OPERATION_POINTWISE_XDESC, x)
      .set(CUDNN_ATTR_OPERATION_POINTWISE_YDESC, y)
      .finalized();
}

/// The convolution, and then the residual, the bias and ReLU: the order that cuDNN has kernels for.
Descriptor operation_graph(const ConvProblem& p) {
  std::vector<Role> steps;
  for (const Role role : {residual_role, bias_role}) {
    if (!p.sizes[role].empty()) steps.push_back(role);
  }
  if (p.relu) steps.push_back(role_count);
  const auto result_before = [&](size_t step) {
    return tensor(p, step == steps.size() ? size_t{y_role} : role_count + step);
  };
  std::vector operations = {convolution(p, result_before(0))};
  for (size_t i = 0; i < steps.size(); ++i) {
    operations.push_back(pointwise(p, steps[i], result_before(i), result_before(i + 1)));
  }
  return Descriptor(CUDNN_BACKEND_OPERATIONGRAPH_DESCRIPTOR)
      .set(CUDNN_ATTR_OPERATIONGRAPH_OPS, operations)
      .set(CUDNN_ATTR_OPERATIONGRAPH_HANDLE, CUDNN_TYPE_HANDLE, cudnn())
      .finalized();
}

std::vector<Descriptor> offers(const Descriptor& graph, cudnnBackendHeurMode_t mode) {
  try {
    return Descriptor(CUDNN_BACKEND_ENGINEHEUR_DESCRIPTOR)
        .set(CUDNN_ATTR_ENGINEHEUR_OPERATION_GRAPH, graph)
        .set(CUDNN_ATTR_ENGINEHEUR_MODE, CUDNN_TYPE_HEUR_MODE, mode)
        .finalized()
        .get(CUDNN_ATTR_ENGINEHEUR_RESULTS, CUDNN_BACKEND_ENGINECFG_DESCRIPTOR, 64);
  } catch (const Refusal&) {
    return {};
  }
}

bool suits(const Descriptor& offer, Dtype dtype) {
  const Descriptor engine =
      offer.get(CUDNN_ATTR_ENGINECFG_ENGINE, CUDNN_BACKEND_ENGINE_DESCRIPTOR, 1).at(0);
  const auto spoils = [&](cudnnBackendNumericalNote_t note) {
    // Tensor cores would round float32 to TF32.
    return note == CUDNN_NUMERICAL_NOTE_NONDETERMINISTIC ||
           note == CUDNN_NUMERICAL_NOTE_DOWN_CONVERT_INPUTS ||
           note == CUDNN_NUMERICAL_NOTE_REDUCED_PRECISION_REDUCTION ||
           (note == CUDNN_NUMERICAL_NOTE_TENSOR_CORE && dtype == float32);
  };
  const auto behaviour = engine.get<cudnnBackendBehaviorNote_t>(CUDNN_ATTR_ENGINE_BEHAVIOR_NOTE,
                                                                CUDNN_TYPE_BEHAVIOR_NOTE, 32);
  return std::ranges::count(behaviour, CUDNN_BEHAVIOR_NOTE_RUNTIME_COMPILATION) == 0 &&
         std::ranges::none_of(engine.get<cudnnBackendNumericalNote_t>(
                                  CUDNN_ATTR_ENGINE_NUMERICAL_NOTE, CUDNN_TYPE_NUMERICAL_NOTE, 32),
                              spoils);
}

/// Null if the offer does not suit, or cuDNN takes it back.
std::pair<std::shared_ptr<void>, int64_t> plan_and_workspace(const Descriptor& offer, Dtype dtype) {
  try {
    if (!suits(offer, dtype)) return {};
    const Descriptor plan = Descriptor(CUDNN_BACKEND_EXECUTION_PLAN_DESCRIPTOR)
                                .set(CUDNN_ATTR_EXECUTION_PLAN_ENGINE_CONFIG, offer)
                                .set(CUDNN_ATTR_EXECUTION_PLAN_HANDLE, CUDNN_TYPE_HANDLE, cudnn())
                                .finalized();
    return {plan.shared(),
            plan.get<int64_t>(CUDNN_ATTR_EXECUTION_PLAN_WORKSPACE_SIZE, CUDNN_TYPE_INT64, 1).at(0)};
  } catch (const Refusal&) {
    return {};
  }
}

Job execution(const std::shared_ptr<void>& plan, Role result,
              const std::array<Array, role_count>& arrays, const Array& workspace) {
  std::vector<int64_t> roles;
  std::vector<const void*> pointers;
  for (int64_t role = 0; role < role_count; ++role) {
    if (!arrays[role]) continue;
    roles.push_back(role);
    pointers.push_back(role == result ? arrays[role].bytes() : arrays[role].bytes_to_read());
  }
  const Descriptor pack =
      Descriptor(CUDNN_BACKEND_VARIANT_PACK_DESCRIPTOR)
          .set(CUDNN_ATTR_VARIANT_PACK_UNIQUE_IDS, roles)
          .set(CUDNN_ATTR_VARIANT_PACK_DATA_POINTERS, CUDNN_TYPE_VOID_PTR, pointers)
          .set(CUDNN_ATTR_VARIANT_PACK_WORKSPACE, CUDNN_TYPE_VOID_PTR, workspace.bytes())
          .finalized();
  return {.call = [plan, pack](cudaStream_t stream) {
    check(cudnnSetStream(cudnn(), stream), "cudnnSetStream");
    check(cudnnBackendExecute(cudnn(), plan.get(), pack.handle()), "a cuDNN convolution");
  }};
}

}  // namespace

ConvPlan::ConvPlan(ConvProblem problem) : problem_(std::move(problem)) {
  try {
    if (!advance()) refusal_ = "it has no deterministic engine";
  } catch (const Refusal& refusal) {
    refusal_ = refusal.what();
  }
}

bool ConvPlan::advance() {
  const Descriptor graph = operation_graph(problem_);
  int number = 0;
  // Mode A is quicker to ask, but on an H100 some of its first offers take 20 times the best.
  for (const cudnnBackendHeurMode_t mode : {CUDNN_HEUR_MODE_B, CUDNN_HEUR_MODE_FALLBACK}) {
    for (const Descriptor& offer : offers(graph, mode)) {
      if (++number <= offers_used_) continue;
      auto [plan, bytes] = plan_and_workspace(offer, problem_.dtype);
      if (!plan || bytes > workspace_limit) continue;
      plan_ = std::move(plan);
      workspace_bytes_ = bytes;
      offers_used_ = number;
      return true;
    }
  }
  return false;
}

bool ConvPlan::run(const std::array<Array, role_count>& arrays) {
  // If all engines fail, the fault is not theirs, and the next call starts with the best again.
  const auto before = std::tuple(plan_, workspace_bytes_, offers_used_);
  std::exception_ptr first_failure;
  std::string reason;
  do {
    const Array workspace = Array::empty({workspace_bytes_}, uint8, cuda);
    const AccessScope scope;
    try {
      submit(execution(plan_, problem_.result, arrays, workspace));
      return true;
    } catch (const Refusal& refusal) {
      reason = refusal.what();
    } catch (const Error&) {
      if (!first_failure) first_failure = std::current_exception();
    }
  } while (advance());
  std::tie(plan_, workspace_bytes_, offers_used_) = before;
  if (first_failure) std::rethrow_exception(first_failure);
  refusal_ = reason;
  return false;
}

}  // namespace tapegrad::kernels::gpu
