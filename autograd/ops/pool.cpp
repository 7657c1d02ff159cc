#include "tapegrad/autograd/ops/pool.h"

#include "autograd/onnx/tracer.h"
#include "tapegrad/autograd/ops/index.h"
#include "tapegrad/autograd/record.h"

namespace tapegrad {

Tensor avg_pool1d(const Tensor& x, const Dims& kernel, const AvgPoolOptions& options) {
  onnx::Tracer::note_arguments(kernel, options);
  return record(
      "avg_pool1d", kernels::avg_pool1d(x.array(), kernel, options), {x},
      [kernel, options](const Array& dy, Gradients& dx) {
        kernels::avg_pool1d_backward(dy, kernel, options, dx[0]);
      },
      linear_tangent(
          [kernel, options](const Tensor& v) { return avg_pool1d(v, kernel, options); }));
}

Tensor avg_pool2d(const Tensor& x, const Dims& kernel, const AvgPoolOptions& options) {
  onnx::Tracer::note_arguments(kernel, options);
  return record(
      "avg_pool2d", kernels::avg_pool2d(x.array(), kernel, options), {x},
      [kernel, options](const Array& dy, Gradients& dx) {
        kernels::avg_pool2d_backward(dy, kernel, options, dx[0]);
      },
      linear_tangent(
          [kernel, options](const Tensor& v) { return avg_pool2d(v, kernel, options); }));
}

Tensor adaptive_avg_pool2d(const Tensor& x, const Dims& size) {
  return record(
      "adaptive_avg_pool2d", kernels::adaptive_avg_pool2d(x.array(), size), {x},
      [](const Array& dy, Gradients& dx) { kernels::adaptive_avg_pool2d_backward(dy, dx[0]); },
      linear_tangent([size](const Tensor& v) { return adaptive_avg_pool2d(v, size); }));
}

Tensor max_pool2d(const Tensor& x, const Dims& kernel, const MaxPoolOptions& options) {
  return max_pool2d_with_indices(x, kernel, options).values;
}

MaxPoolResult<Tensor> max_pool2d_with_indices(const Tensor& x, const Dims& kernel,
                                              const MaxPoolOptions& options) {
  onnx::Tracer::note_arguments(kernel, options);
  const auto [values, indices] = kernels::max_pool2d(x.array(), kernel, options);
  return {.values = record(
              "max_pool2d", values, {x},
              [indices = save(indices), kernel, options](const Array& dy, Gradients& dx) {
                kernels::max_pool2d_backward(dy, *indices, kernel, options, dx[0]);
              },
              linear_tangent([indices = save(indices)](const Tensor& v) {
                return gather(v.flatten(-2), Tensor(*indices).flatten(-2), -1)
                    .reshape(indices->shape());
              })),
          .indices = Tensor(indices)};
}

}  // namespace tapegrad
