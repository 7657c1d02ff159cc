#include "kernels/cuda/cudnn_plan.h"

#include <array>
#include <span>
#include <utility>

#include "core/check.h"
#include "kernels/cuda/per_thread.h"

namespace tapegrad::kernels::gpu {
namespace {

/// Transforms can ask for gigabytes, and are then no faster than the next offer.
constexpr size_t workspace_limit = size_t{1} << 30U;

void check(cudnnStatus_t status, const char* call) {
  require(status == CUDNN_STATUS_SUCCESS, "{} failed: {}", call, cudnnGetErrorString(status));
}

/// Passes on success and the refusal of a problem, and throws for any other failure.
cudnnStatus_t accepted(cudnnStatus_t status, const char* call) {
  const int category = CUDNN_STATUS_CATEGORY(status);
  if (category != CUDNN_STATUS_NOT_SUPPORTED && category != CUDNN_STATUS_BAD_PARAM) {
    check(status, call);
  }
  return status;
}

template <class Handle>
Owned<Handle, cudnnStatus_t> created(cudnnStatus_t (*create)(Handle*),
                                     cudnnStatus_t (*destroy)(Handle)) {
  Handle handle = nullptr;
  check(create(&handle), "creating a cuDNN object");
  return {handle, destroy};
}

cudnnHandle_t new_cudnn() { return created(cudnnCreate, cudnnDestroy).release(); }
cudnnHandle_t handle() { return per_thread<new_cudnn>(); }

cudnnDataType_t data_type(Dtype dtype) {
  if (dtype == bfloat16) return CUDNN_DATA_BFLOAT16;
  return dtype == float16 ? CUDNN_DATA_HALF : CUDNN_DATA_FLOAT;
}

/// cuDNN tells the layout from the strides, so those of single-entry dimensions are dense too.
cudnnStatus_t describe_tensor(cudnnTensorDescriptor_t tensor, Dtype dtype,
                              const std::vector<int>& sizes) {
  const int rank = static_cast<int>(sizes.size());
  const Shape order = channels_last(rank);
  std::vector<int> strides(rank);
  for (int i = rank - 1, stride = 1; i >= 0; stride *= sizes[order[i]], --i) {
    strides[order[i]] = stride;
  }
  return cudnnSetTensorNdDescriptor(tensor, data_type(dtype), rank, sizes.data(), strides.data());
}

}  // namespace

ConvPlan::ConvPlan(const ConvProblem& problem)
    : pass_(problem.pass),
      x_(created(cudnnCreateTensorDescriptor, cudnnDestroyTensorDescriptor)),
      weight_(created(cudnnCreateFilterDescriptor, cudnnDestroyFilterDescriptor)),
      y_(created(cudnnCreateTensorDescriptor, cudnnDestroyTensorDescriptor)),
      convolution_(created(cudnnCreateConvolutionDescriptor, cudnnDestroyConvolutionDescriptor)) {
  status_ = accepted(describe(problem), "describing a convolution to cuDNN");
  if (status_ == CUDNN_STATUS_SUCCESS) {
    status_ = accepted(choose(problem.dtype), "asking cuDNN for an algorithm");
  }
}

cudnnStatus_t ConvPlan::describe(const ConvProblem& p) {
  const int rank = static_cast<int>(p.x.size());
  cudnnConvolutionDescriptor_t convolution = convolution_.get();
  std::vector<int> result(rank);
  for (const cudnnStatus_t status : {
           describe_tensor(x_.get(), p.dtype, p.x),
           describe_tensor(y_.get(), p.dtype, p.y),
           cudnnSetFilterNdDescriptor(weight_.get(), data_type(p.dtype), CUDNN_TENSOR_NHWC, rank,
                                      p.weight.data()),
           cudnnSetConvolutionNdDescriptor(convolution, rank - 2, p.padding.data(), p.stride.data(),
                                           p.dilation.data(), CUDNN_CROSS_CORRELATION,
                                           CUDNN_DATA_FLOAT),
           cudnnSetConvolutionGroupCount(convolution, p.groups),
           // The default would round float32 to TF32.
           cudnnSetConvolutionMathType(convolution,
                                       is_half(p.dtype) ? CUDNN_TENSOR_OP_MATH : CUDNN_FMA_MATH),
           cudnnGetConvolutionNdForwardOutputDim(convolution, x_.get(), weight_.get(), rank,
                                                 result.data()),
       }) {
    if (status != CUDNN_STATUS_SUCCESS) return status;
  }
  // They differ for a transposed convolution whose output padding reaches its stride.
  return result == p.y ? CUDNN_STATUS_SUCCESS : CUDNN_STATUS_BAD_PARAM_SHAPE_MISMATCH;
}

template <class Offer, class Heuristic, class Measure, class... Descriptors>
cudnnStatus_t ConvPlan::choose_among(Dtype dtype, Heuristic heuristic, Measure measure,
                                     Descriptors... descriptors) {
  std::array<Offer, 16> offers{};
  int count = 0;
  const cudnnStatus_t status =
      heuristic(handle(), descriptors..., static_cast<int>(offers.size()), &count, offers.data());
  if (status != CUDNN_STATUS_SUCCESS) return status;
  for (const Offer& offer : std::span(offers).first(count)) {
    if (offer.status != CUDNN_STATUS_SUCCESS || offer.determinism != CUDNN_DETERMINISTIC) continue;
    if (is_half(dtype)) {
      check(cudnnSetConvolutionMathType(convolution_.get(), offer.mathType),
            "cudnnSetConvolutionMathType");
    }
    algorithm_ = offer.algo;
    if (measure(handle(), descriptors..., offer.algo, &workspace_bytes_) == CUDNN_STATUS_SUCCESS &&
        workspace_bytes_ <= workspace_limit) {
      return CUDNN_STATUS_SUCCESS;
    }
  }
  return CUDNN_STATUS_NOT_SUPPORTED;
}

cudnnStatus_t ConvPlan::choose(Dtype dtype) {
  if (pass_ == Pass::forward) {
    return choose_among<cudnnConvolutionFwdAlgoPerf_t>(
        dtype, cudnnGetConvolutionForwardAlgorithm_v7, cudnnGetConvolutionForwardWorkspaceSize,
        x_.get(), weight_.get(), convolution_.get(), y_.get());
  }
  if (pass_ == Pass::input_gradient) {
    return choose_among<cudnnConvolutionBwdDataAlgoPerf_t>(
        dtype, cudnnGetConvolutionBackwardDataAlgorithm_v7,
        cudnnGetConvolutionBackwardDataWorkspaceSize, weight_.get(), y_.get(), convolution_.get(),
        x_.get());
  }
  return choose_among<cudnnConvolutionBwdFilterAlgoPerf_t>(
      dtype, cudnnGetConvolutionBackwardFilterAlgorithm_v7,
      cudnnGetConvolutionBackwardFilterWorkspaceSize, x_.get(), y_.get(), convolution_.get(),
      weight_.get());
}

void ConvPlan::run(const Array& x, const Array& weight, const Array& y, bool add) {
  const Array scratch = Array::empty({static_cast<int64_t>(workspace_bytes_)}, uint8, cuda);
  void* workspace = scratch.bytes();
  const float alpha = 1;
  const float beta = add ? 1 : 0;
  check(cudnnSetStream(handle(), stream()), "cudnnSetStream");
  if (pass_ == Pass::forward) {
    status_ = cudnnConvolutionForward(handle(), &alpha, x_.get(), x.bytes(), weight_.get(),
                                      weight.bytes(), convolution_.get(),
                                      static_cast<cudnnConvolutionFwdAlgo_t>(algorithm_), workspace,
                                      workspace_bytes_, &beta, y_.get(), y.bytes());
  } else if (pass_ == Pass::input_gradient) {
    status_ = cudnnConvolutionBackwardData(handle(), &alpha, weight_.get(), weight.bytes(),
                                           y_.get(), y.bytes(), convolution_.get(),
                                           static_cast<cudnnConvolutionBwdDataAlgo_t>(algorithm_),
                                           workspace, workspace_bytes_, &beta, x_.get(), x.bytes());
  } else {
    status_ = cudnnConvolutionBackwardFilter(
        handle(), &alpha, x_.get(), x.bytes(), y_.get(), y.bytes(), convolution_.get(),
        static_cast<cudnnConvolutionBwdFilterAlgo_t>(algorithm_), workspace, workspace_bytes_,
        &beta, weight_.get(), weight.bytes());
  }
  // A failure that is thrown, such as a lack of memory, must not count as a refusal from now on.
  status_ = accepted(std::exchange(status_, CUDNN_STATUS_SUCCESS), "a cuDNN convolution");
}

}  // namespace tapegrad::kernels::gpu
