#include "tapegrad/autograd/ops/index.h"

#include "autograd/onnx/tracer.h"
#include "core/check.h"
#include "tapegrad/autograd/ops/compare.h"
#include "tapegrad/autograd/ops/factories.h"
#include "tapegrad/autograd/record.h"
#include "tapegrad/kernels/index.h"

namespace tapegrad {

Tensor gather(const Tensor& x, const Tensor& index, int dim) {
  onnx::Tracer::note_arguments(dim);
  return record(
      "gather", kernels::gather(x.array(), index.array(), dim), {x, index},
      [index = save(index), dim](const Array& dy, Gradients& dx) {
        kernels::gather_backward(dy, *index, dim, dx[0]);
      },
      linear_tangent(
          [index = save(index), dim](const Tensor& v) { return gather(v, Tensor(*index), dim); }));
}

Tensor index_select(const Tensor& x, int dim, const Tensor& index) {
  onnx::Tracer::note_arguments(dim);
  return record(
      "index_select", kernels::index_select(x.array(), dim, index.array()), {x, index},
      [index = save(index), dim](const Array& dy, Gradients& dx) {
        kernels::index_select_backward(dy, dim, *index, dx[0]);
      },
      linear_tangent([index = save(index), dim](const Tensor& v) {
        return index_select(v, dim, Tensor(*index));
      }));
}

Tensor embedding(const Tensor& index, const Tensor& weight) {
  onnx::Tracer::note_arguments(0);
  return record(
      "embedding", kernels::embedding(index.array(), weight.array()), {weight, index},
      [index = save(index)](const Array& dy, Gradients& dx) {
        kernels::embedding_backward(*index, dy, dx.accumulator(0));
      },
      linear_tangent(
          [index = save(index)](const Tensor& v) { return embedding(Tensor(*index), v); }));
}

Tensor one_hot(const Tensor& index, int64_t classes, const TensorOptions& options) {
  require(classes > 0, "one_hot: the number of classes must be positive, but is {}", classes);
  kernels::check_indices("one_hot", index.array(), classes);
  const Tensor hot = index.unsqueeze(-1) == arange(classes, index.options());
  return hot.to({.dtype = options.dtype.value_or(int64), .device = options.device});
}

}  // namespace tapegrad
