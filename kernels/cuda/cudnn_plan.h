#pragma once

#include <cudnn.h>

#include <compare>
#include <vector>

#include "kernels/cuda/runtime.h"
#include "tapegrad/core/array.h"

namespace tapegrad::kernels::gpu {

/// Which of x, the weight and y is computed from the other two.
enum class Pass : uint8_t { forward, input_gradient, weight_gradient };

/// A convolution of dense channels-last arrays of one type, with two or three spatial dimensions.
struct ConvProblem {
  Pass pass = Pass::forward;
  Dtype dtype = float32;
  std::vector<int> x = {};
  std::vector<int> weight = {};
  std::vector<int> y = {};
  std::vector<int> padding = {};
  std::vector<int> stride = {};
  std::vector<int> dilation = {};
  int groups = 1;

  auto operator<=>(const ConvProblem&) const = default;
};

/// The descriptors of a problem, and the first deterministic algorithm that cuDNN offers for it.
class ConvPlan {
 public:
  explicit ConvPlan(const ConvProblem& problem);

  /// Success, or why cuDNN refuses the problem.
  cudnnStatus_t status() const { return status_; }

  /// Overwrites the array that the pass computes, or adds to it. After a refusal nothing is
  /// written.
  void run(const Array& x, const Array& weight, const Array& y, bool add);

 private:
  template <class Handle>
  using Descriptor = Owned<Handle, cudnnStatus_t>;

  cudnnStatus_t describe(const ConvProblem& problem);
  cudnnStatus_t choose(Dtype dtype);
  template <class Offer, class Heuristic, class Measure, class... Descriptors>
  cudnnStatus_t choose_among(Dtype dtype, Heuristic heuristic, Measure measure,
                             Descriptors... descriptors);

  Pass pass_;
  Descriptor<cudnnTensorDescriptor_t> x_;
  Descriptor<cudnnFilterDescriptor_t> weight_;
  Descriptor<cudnnTensorDescriptor_t> y_;
  Descriptor<cudnnConvolutionDescriptor_t> convolution_;
  int algorithm_ = 0;
  size_t workspace_bytes_ = 0;
  cudnnStatus_t status_ = CUDNN_STATUS_SUCCESS;
};

}  // namespace tapegrad::kernels::gpu
