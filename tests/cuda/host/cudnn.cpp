// The calls of cuDNN that need a handle. The descriptors are the real library's, and all that these
// functions know of a convolution they read back from those.

#include <cudnn.h>

#include <array>
#include <optional>
#include <vector>

#include "cuda/host/elements.h"

// NOLINTBEGIN(readability-identifier-naming,readability-inconsistent-declaration-parameter-name)
struct cudnnContext {
  cudaStream_t stream = nullptr;
};

namespace {

using Sizes = std::array<int, 5>;
using host_gpu::Elements;

constexpr size_t conv_workspace_bytes = 96;
/// The heuristic offers a failed algorithm, one that is not deterministic, and then this one.
constexpr int good_algorithm = 1;

/// Two spatial dimensions are followed by a third of size 1.
struct Operand {
  Sizes sizes = {};
  Sizes strides = {};
  cudnnDataType_t type = CUDNN_DATA_FLOAT;
  int rank = 0;

  explicit Operand(cudnnTensorDescriptor_t tensor) {
    cudnnGetTensorNdDescriptor(tensor, 5, &type, &rank, sizes.data(), strides.data());
    if (rank == 4) sizes[4] = 1;
  }

  explicit Operand(cudnnFilterDescriptor_t filter) {
    cudnnTensorFormat_t format{};
    cudnnGetFilterNdDescriptor(filter, 5, &type, &format, &rank, sizes.data());
    if (rank == 4) sizes[4] = 1;
    int stride = 1;
    for (const int dim :
         format == CUDNN_TENSOR_NHWC ? Sizes{1, 4, 3, 2, 0} : Sizes{4, 3, 2, 1, 0}) {
      strides[dim] = stride;
      stride *= sizes[dim];
    }
  }

  int64_t count() const { return int64_t{sizes[0]} * sizes[1] * sizes[2] * sizes[3] * sizes[4]; }

  Sizes index(int64_t i) const {
    Sizes at{};
    for (int dim = 4; dim >= 0; i /= sizes[dim--]) at[dim] = static_cast<int>(i % sizes[dim]);
    return at;
  }

  std::optional<int64_t> offset(const Sizes& at) const {
    int64_t sum = 0;
    for (int dim = 0; dim < 5; ++dim) {
      if (at[dim] < 0 || at[dim] >= sizes[dim]) return std::nullopt;
      sum += int64_t{at[dim]} * strides[dim];
    }
    return sum;
  }

  Elements elements(const void* data) const {
    if (type == CUDNN_DATA_FLOAT) return {data, tapegrad::float32};
    return {data, type == CUDNN_DATA_HALF ? tapegrad::float16 : tapegrad::bfloat16};
  }
};

struct Convolution {
  Convolution(cudnnTensorDescriptor_t x, cudnnFilterDescriptor_t w, cudnnTensorDescriptor_t y,
              cudnnConvolutionDescriptor_t convolution)
      : operands{Operand(x), Operand(w), Operand(y)} {
    int axes = 0;
    cudnnConvolutionMode_t mode{};
    cudnnDataType_t compute{};
    cudnnMathType_t math{};
    cudnnGetConvolutionNdDescriptor(convolution, operands[0].rank - 2, &axes, padding.data(),
                                    stride.data(), dilation.data(), &mode, &compute);
    cudnnGetConvolutionGroupCount(convolution, &groups);
    cudnnGetConvolutionMathType(convolution, &math);
    const cudnnDataType_t type = operands[0].type;
    is_valid = mode == CUDNN_CROSS_CORRELATION && compute == CUDNN_DATA_FLOAT &&
               operands[1].type == type && operands[2].type == type &&
               (type == CUDNN_DATA_FLOAT) == (math == CUDNN_FMA_MATH);
  }

  /// Calls visit(offsets in x, w and y) for each product of the convolution.
  template <class Visit>
  void each_term(const Visit& visit) const {
    const auto& [x, w, y] = operands;
    const int taps = w.sizes[2] * w.sizes[3] * w.sizes[4];
    for (int64_t i = 0; i < y.count() * taps; ++i) {
      const Sizes to = y.index(i / taps);
      Sizes tap = w.index(i % taps);
      tap[0] = to[1];
      Sizes from = {to[0], to[1] / (y.sizes[1] / groups) * w.sizes[1]};
      for (int a = 0; a < 3; ++a) {
        from[a + 2] = (to[a + 2] * stride[a]) - padding[a] + (tap[a + 2] * dilation[a]);
      }
      if (!x.offset(from)) continue;
      std::array at = {*x.offset(from), *w.offset(tap), *y.offset(to)};
      for (int c = 0; c < w.sizes[1]; ++c, at[0] += x.strides[1], at[1] += w.strides[1]) visit(at);
    }
  }

  /// Computes the operand with the number `result` from the other two.
  cudnnStatus_t run(cudnnHandle_t handle, size_t result, std::array<const void*, 3> data,
                    int algorithm, void* workspace, size_t bytes, float alpha, float beta) const {
    for (const void* array : data) {
      if (!host_gpu::is_aligned(array, 16)) return CUDNN_STATUS_EXECUTION_FAILED;
    }
    if (!is_valid || algorithm != good_algorithm || bytes < conv_workspace_bytes ||
        host_gpu::libraries_do("fail")) {
      return CUDNN_STATUS_EXECUTION_FAILED;
    }
    if (result != 2 && host_gpu::libraries_do("skew-gradients")) alpha *= 1.02F;
    host_gpu::enqueue(handle->stream, [=, *this] {
      host_gpu::use_workspace(workspace, bytes);
      const size_t a = (result + 1) % 3;
      const size_t b = (result + 2) % 3;
      const Elements first = operands[a].elements(data[a]);
      const Elements second = operands[b].elements(data[b]);
      std::vector<float> sums(operands[result].count());
      each_term([&](const auto& at) { sums[at[result]] += first[at[a]] * second[at[b]]; });
      const Elements out = operands[result].elements(data[result]);
      for (int64_t i = 0; i < std::ssize(sums); ++i) out.blend(i, alpha * sums[i], beta);
    });
    return CUDNN_STATUS_SUCCESS;
  }

  std::array<Operand, 3> operands;
  std::array<int, 3> padding = {};
  std::array<int, 3> stride = {};
  std::array<int, 3> dilation = {};
  int groups = 1;
  bool is_valid = false;
};

template <class Offer>
cudnnStatus_t offer(int* count, Offer* offers) {
  *count = host_gpu::libraries_do("refuse") ? 2 : 3;
  for (int i = 0; i < *count; ++i) {
    offers[i].algo = static_cast<decltype(Offer::algo)>(i == 2 ? good_algorithm : 0);
    offers[i].status = i == 0 ? CUDNN_STATUS_NOT_SUPPORTED : CUDNN_STATUS_SUCCESS;
    offers[i].determinism = i == 1 ? CUDNN_NON_DETERMINISTIC : CUDNN_DETERMINISTIC;
    offers[i].mathType = CUDNN_TENSOR_OP_MATH;
  }
  return CUDNN_STATUS_SUCCESS;
}

cudnnStatus_t measure(size_t* bytes) {
  *bytes = conv_workspace_bytes;
  return CUDNN_STATUS_SUCCESS;
}

using Tensor = cudnnTensorDescriptor_t;
using Filter = cudnnFilterDescriptor_t;
using Settings = cudnnConvolutionDescriptor_t;
using host_gpu::scalar;

}  // namespace

cudnnStatus_t cudnnCreate(cudnnHandle_t* handle) {
  if (host_gpu::breaks_capture()) return CUDNN_STATUS_NOT_INITIALIZED;
  *handle = new cudnnContext;
  return CUDNN_STATUS_SUCCESS;
}

cudnnStatus_t cudnnSetStream(cudnnHandle_t handle, cudaStream_t stream) {
  handle->stream = stream;
  return CUDNN_STATUS_SUCCESS;
}

cudnnStatus_t cudnnGetConvolutionForwardAlgorithm_v7(cudnnHandle_t, Tensor, Filter, Settings,
                                                     Tensor, int, int* count,
                                                     cudnnConvolutionFwdAlgoPerf_t* offers) {
  return offer(count, offers);
}

cudnnStatus_t cudnnGetConvolutionBackwardDataAlgorithm_v7(
    cudnnHandle_t, Filter, Tensor, Settings, Tensor, int, int* count,
    cudnnConvolutionBwdDataAlgoPerf_t* offers) {
  return offer(count, offers);
}

cudnnStatus_t cudnnGetConvolutionBackwardFilterAlgorithm_v7(
    cudnnHandle_t, Tensor, Tensor, Settings, Filter, int, int* count,
    cudnnConvolutionBwdFilterAlgoPerf_t* offers) {
  return offer(count, offers);
}

cudnnStatus_t cudnnGetConvolutionForwardWorkspaceSize(cudnnHandle_t, Tensor, Filter, Settings,
                                                      Tensor, cudnnConvolutionFwdAlgo_t,
                                                      size_t* bytes) {
  return measure(bytes);
}

cudnnStatus_t cudnnGetConvolutionBackwardDataWorkspaceSize(cudnnHandle_t, Filter, Tensor, Settings,
                                                           Tensor, cudnnConvolutionBwdDataAlgo_t,
                                                           size_t* bytes) {
  return measure(bytes);
}

cudnnStatus_t cudnnGetConvolutionBackwardFilterWorkspaceSize(cudnnHandle_t, Tensor, Tensor,
                                                             Settings, Filter,
                                                             cudnnConvolutionBwdFilterAlgo_t,
                                                             size_t* bytes) {
  return measure(bytes);
}

cudnnStatus_t cudnnConvolutionForward(cudnnHandle_t handle, const void* alpha, Tensor x,
                                      const void* x_data, Filter w, const void* w_data,
                                      Settings settings, cudnnConvolutionFwdAlgo_t algorithm,
                                      void* workspace, size_t bytes, const void* beta, Tensor y,
                                      void* y_data) {
  return Convolution(x, w, y, settings)
      .run(handle, 2, {x_data, w_data, y_data}, algorithm, workspace, bytes, scalar(alpha),
           scalar(beta));
}

cudnnStatus_t cudnnConvolutionBackwardData(cudnnHandle_t handle, const void* alpha, Filter w,
                                           const void* w_data, Tensor y, const void* y_data,
                                           Settings settings,
                                           cudnnConvolutionBwdDataAlgo_t algorithm, void* workspace,
                                           size_t bytes, const void* beta, Tensor x, void* x_data) {
  return Convolution(x, w, y, settings)
      .run(handle, 0, {x_data, w_data, y_data}, algorithm, workspace, bytes, scalar(alpha),
           scalar(beta));
}

cudnnStatus_t cudnnConvolutionBackwardFilter(cudnnHandle_t handle, const void* alpha, Tensor x,
                                             const void* x_data, Tensor y, const void* y_data,
                                             Settings settings,
                                             cudnnConvolutionBwdFilterAlgo_t algorithm,
                                             void* workspace, size_t bytes, const void* beta,
                                             Filter w, void* w_data) {
  return Convolution(x, w, y, settings)
      .run(handle, 1, {x_data, w_data, y_data}, algorithm, workspace, bytes, scalar(alpha),
           scalar(beta));
}
// NOLINTEND(readability-identifier-naming,readability-inconsistent-declaration-parameter-name)
