// The real cuDNN plans every convolution, for an H100 that is only described to it. So whatever it
// would refuse there is refused here. Only running a plan is simulated, from what it was told.

#include <cudnn.h>
#include <dlfcn.h>

#include <algorithm>
#include <bit>
#include <map>
#include <mutex>

#include "cuda/simulator/libraries.h"
#include "kernels/slots/conv.h"
#include "tapegrad/kernels/elementwise.h"

// NOLINTBEGIN(readability-identifier-naming,readability-inconsistent-declaration-parameter-name)
struct cudnnContext {
  cudaStream_t stream = nullptr;
};

namespace {

#define REAL(function) reinterpret_cast<decltype(&(function))>(dlsym(RTLD_NEXT, #function))

/// An attribute's name in each of the three passes.
#define NAMES(forward, by_input, by_weight)              \
  {CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_##forward,   \
   CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_DATA_##by_input, \
   CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_FILTER_##by_weight}

using Name = cudnnBackendAttributeName_t;

constexpr std::string_view h100 = R"({"deviceName": "NVIDIA H100 80GB HBM3", "deviceVer": 900,
  "driverVer": 13000, "cudaDeviceId": 0, "pciDeviceId": 0, "isTccDriver": 0, "supportCoopLaunch": 1,
  "multiProcessorCount": 132, "warpSize": 32, "regsPerBlock": 65536, "maxRegistersPerSM": 65536,
  "maxSharedMemoryPerBlock": 49152, "maxSharedMemoryPerBlockOptin": 232448,
  "reservedSharedMemoryPerBlock": 1024, "maxCtasPerSM": 32, "maxThreadsPerBlock": 1024,
  "maxThreadsPerSM": 2048, "maxBlockSize": [1024, 1024, 64], "maxGridSize": [2147483647, 65535, 65535],
  "totalGlobalMem": 85000000000, "l2CacheSize": 52428800, "smClockRateKHz": 1980000,
  "memClockRateKHz": 2619000})";

cudnnStatus_t describe_gpu(cudnnBackendDescriptor_t to, Name name) {
  static void* const gpu = [] {
    void* made = nullptr;
    cudnnBackendCreateDescriptor(CUDNN_BACKEND_DEVICEPROP_DESCRIPTOR, &made);
    REAL(cudnnBackendSetAttribute)(made, CUDNN_ATTR_DEVICEPROP_JSON_REPRESENTATION, CUDNN_TYPE_CHAR,
                                   h100.size(), h100.data());
    cudnnBackendFinalize(made);
    return made;
  }();
  return REAL(cudnnBackendSetAttribute)(to, name, CUDNN_TYPE_BACKEND_DESCRIPTOR, 1, &gpu);
}

/// What a descriptor was given.
struct Described {
  int64_t number(Name name) const { return numbers.at(name).at(0); }
  const Described& part(Name name) const { return *parts.at(name).at(0); }

  std::map<Name, std::vector<int64_t>> numbers;
  std::map<Name, std::vector<std::shared_ptr<Described>>> parts;
};

std::mutex described_mutex;
auto& described = *new std::map<const void*, std::shared_ptr<Described>>;
/// A plan is made from the graph that its thread described last.
thread_local std::shared_ptr<Described> last_graph;

std::shared_ptr<Described> description(const void* descriptor) {
  const std::scoped_lock lock(described_mutex);
  std::shared_ptr<Described>& found = described[descriptor];
  return found ? found : found = std::make_shared<Described>();
}

/// Runs a graph of a convolution and the pointwise operations that follow it.
class Evaluation {
 public:
  Evaluation(const Described& pack, double skew) : skew_(skew) {
    const std::vector<int64_t>& ids = pack.numbers.at(CUDNN_ATTR_VARIANT_PACK_UNIQUE_IDS);
    for (size_t i = 0; i < ids.size(); ++i)
      addresses_[ids[i]] = pack.numbers.at(CUDNN_ATTR_VARIANT_PACK_DATA_POINTERS)[i];
  }

  void run(const Described& operation) {
    namespace kernels = tapegrad::kernels;
    if (!operation.parts.contains(CUDNN_ATTR_OPERATION_POINTWISE_XDESC)) return convolve(operation);
    if (operation.part(CUDNN_ATTR_OPERATION_POINTWISE_PW_DESCRIPTOR)
            .number(CUDNN_ATTR_POINTWISE_MODE) == CUDNN_POINTWISE_ADD) {
      kernels::assign(array(operation.part(CUDNN_ATTR_OPERATION_POINTWISE_BDESC)), {sums_, true});
    } else {
      sums_ = kernels::elementwise({.function = kernels::Function::relu}, sums_);
    }
    finish(operation.part(CUDNN_ATTR_OPERATION_POINTWISE_YDESC));
  }

 private:
  static tapegrad::Shape shape_of(const Described& tensor, Name name) {
    const std::vector<int64_t>& values = tensor.numbers.at(name);
    tapegrad::Shape shape;
    for (const int64_t value : values) shape.push_back(value);
    if (values.size() == 4) shape.insert(2, 1);
    return shape;
  }

  tapegrad::Array array(const Described& tensor) const {
    const int64_t type = tensor.number(CUDNN_ATTR_TENSOR_DATA_TYPE);
    const tapegrad::Dtype half = type == CUDNN_DATA_HALF ? tapegrad::float16 : tapegrad::bfloat16;
    const auto* data =
        reinterpret_cast<const void*>(addresses_.at(tensor.number(CUDNN_ATTR_TENSOR_UNIQUE_ID)));
    if (!simulator::is_aligned(data, tensor.number(CUDNN_ATTR_TENSOR_BYTE_ALIGNMENT))) std::abort();
    return simulator::on_host(data, {shape_of(tensor, CUDNN_ATTR_TENSOR_DIMENSIONS),
                                     shape_of(tensor, CUDNN_ATTR_TENSOR_STRIDES),
                                     type == CUDNN_DATA_FLOAT ? tapegrad::float32 : half});
  }

  void finish(const Described& result) const {
    if (result.number(CUDNN_ATTR_TENSOR_IS_VIRTUAL) == 0)
      tapegrad::kernels::copy(sums_, array(result));
  }

  void convolve(const Described& operation) {
    namespace kernels = tapegrad::kernels;
    const auto part = [&](const std::array<Name, 3>& names) -> const Described& {
      return operation.part(
          *std::ranges::find_if(names, [&](Name name) { return operation.parts.contains(name); }));
    };
    const Described& x = part(NAMES(X, DX, X));
    const Described& weight = part(NAMES(W, W, DW));
    const Described& y = part(NAMES(Y, DY, DY));
    const Described& settings = part(NAMES(CONV_DESC, CONV_DESC, CONV_DESC));
    kernels::ConvGeometry geometry = {.groups = shape_of(x, CUDNN_ATTR_TENSOR_DIMENSIONS)[1] /
                                                shape_of(weight, CUDNN_ATTR_TENSOR_DIMENSIONS)[1]};
    std::ranges::copy_backward(settings.numbers.at(CUDNN_ATTR_CONVOLUTION_FILTER_STRIDES),
                               geometry.stride.end());
    std::ranges::copy_backward(settings.numbers.at(CUDNN_ATTR_CONVOLUTION_PRE_PADDINGS),
                               geometry.padding.end());
    std::ranges::copy_backward(settings.numbers.at(CUDNN_ATTR_CONVOLUTION_DILATIONS),
                               geometry.dilation.end());

    const bool is_forward = operation.parts.contains(CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_Y);
    const bool is_by_input = operation.parts.contains(CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_DATA_DX);
    const Described& result = is_forward ? y : is_by_input ? x : weight;
    const auto in = [&](const Described& tensor) { return simulator::in_float(array(tensor)); };
    sums_ = kernels::zeros(shape_of(result, CUDNN_ATTR_TENSOR_DIMENSIONS), tapegrad::float32,
                           tapegrad::cpu);
    if (is_forward) {
      kernels::slots::conv_forward(in(x), in(weight), {}, geometry, sums_);
    } else if (is_by_input) {
      kernels::slots::conv_input_gradient(in(y), in(weight), {}, geometry, sums_);
    } else {
      kernels::slots::conv_weight_gradient(in(x), in(y), geometry, sums_);
    }
    // cuDNN takes a factor that was not given for 0.
    const auto factor = [&](const std::array<Name, 3>& names) {
      for (const Name name : names) {
        if (operation.numbers.contains(name))
          return std::bit_cast<float>(static_cast<int32_t>(operation.number(name)));
      }
      return 0.0F;
    };
    sums_ = kernels::elementwise(
        {.p = factor(NAMES(ALPHA, ALPHA, ALPHA)) * (is_forward ? 1 : skew_)}, sums_);
    if (factor(NAMES(BETA, BETA, BETA)) != 0) kernels::assign(array(result), {sums_, true});
    finish(result);
  }

  double skew_;
  std::map<int64_t, int64_t> addresses_;
  tapegrad::Array sums_;
};

}  // namespace

cudnnStatus_t cudnnCreate(cudnnHandle_t* handle) {
  if (simulator::breaks_capture()) return CUDNN_STATUS_NOT_INITIALIZED;
  *handle = new cudnnContext;
  return CUDNN_STATUS_SUCCESS;
}

cudnnStatus_t cudnnSetStream(cudnnHandle_t handle, cudaStream_t stream) {
  handle->stream = stream;
  return CUDNN_STATUS_SUCCESS;
}

cudnnStatus_t cudnnBackendSetAttribute(cudnnBackendDescriptor_t descriptor, Name name,
                                       cudnnBackendAttributeType_t type, int64_t count,
                                       const void* values) {
  const std::shared_ptr<Described> own = description(descriptor);
  if (name == CUDNN_ATTR_OPERATIONGRAPH_HANDLE) {
    last_graph = own;
    return simulator::libraries_do("refuse") ? CUDNN_STATUS_NOT_SUPPORTED : CUDNN_STATUS_SUCCESS;
  }
  if (name == CUDNN_ATTR_EXECUTION_PLAN_HANDLE) {
    own->parts = last_graph->parts;
    return describe_gpu(descriptor, CUDNN_ATTR_EXECUTION_PLAN_DEVICEPROP);
  }
  if (name == CUDNN_ATTR_ENGINEHEUR_MODE)
    describe_gpu(descriptor, CUDNN_ATTR_ENGINEHEUR_DEVICEPROP);
  const bool is_wide = type == CUDNN_TYPE_INT64 || type == CUDNN_TYPE_VOID_PTR;
  const size_t bytes = is_wide ? 8 : type == CUDNN_TYPE_BOOLEAN ? 1 : 4;
  for (int64_t i = 0; i < count; ++i) {
    if (type == CUDNN_TYPE_BACKEND_DESCRIPTOR) {
      own->parts[name].push_back(description(static_cast<void* const*>(values)[i]));
    } else {
      std::memcpy(&own->numbers[name].emplace_back(),
                  static_cast<const char*>(values) + (i * bytes), bytes);
    }
  }
  return REAL(cudnnBackendSetAttribute)(descriptor, name, type, count, values);
}

cudnnStatus_t cudnnBackendDestroyDescriptor(cudnnBackendDescriptor_t descriptor) {
  const std::scoped_lock lock(described_mutex);
  described.erase(descriptor);
  return REAL(cudnnBackendDestroyDescriptor)(descriptor);
}

cudnnStatus_t cudnnBackendExecute(cudnnHandle_t handle, cudnnBackendDescriptor_t plan,
                                  cudnnBackendDescriptor_t pack) {
  using namespace simulator;
  if (libraries_do("refuse-late")) return CUDNN_STATUS_NOT_SUPPORTED;
  static std::shared_ptr<Described> failing;
  if (libraries_do("fail-once") && !failing) failing = description(plan);
  if (libraries_do("fail") || description(plan) == failing) return CUDNN_STATUS_EXECUTION_FAILED;
  int64_t bytes = 0;
  int64_t count = 0;
  cudnnBackendGetAttribute(plan, CUDNN_ATTR_EXECUTION_PLAN_WORKSPACE_SIZE, CUDNN_TYPE_INT64, 1,
                           &count, &bytes);
  enqueue(handle->stream, "cuDNN",
          [bytes, graph = description(plan), arrays = description(pack),
           skew = libraries_do("skew-gradients") ? 1.02 : 1] {
            use_workspace(
                reinterpret_cast<void*>(arrays->number(CUDNN_ATTR_VARIANT_PACK_WORKSPACE)), bytes);
            Evaluation evaluation(*arrays, skew);
            for (const auto& operation : graph->parts.at(CUDNN_ATTR_OPERATIONGRAPH_OPS))
              evaluation.run(*operation);
          });
  return CUDNN_STATUS_SUCCESS;
}
// NOLINTEND(readability-identifier-naming,readability-inconsistent-declaration-parameter-name)
