#include "tapegrad/autograd/ops/sort.h"

#include "autograd/onnx/tracer.h"
#include "tapegrad/autograd/ops/index.h"
#include "tapegrad/autograd/record.h"
#include "tapegrad/kernels/sort.h"

namespace tapegrad {
namespace {

Tensor sorted_positions(const Tensor& x, const kernels::Ordering& ordering) {
  onnx::Tracer::note_arguments(ordering);
  return record(ordering.name, kernels::argsort(x.array(), ordering), {x}, nullptr);
}

Sorted sorted(const Tensor& x, const kernels::Ordering& ordering) {
  const Tensor indices = sorted_positions(x, ordering);
  return {gather(x, indices, ordering.dim), indices};
}

}  // namespace

Sorted sort(const Tensor& x, int dim, bool descending) {
  return sorted(x, {.dim = dim, .descending = descending, .name = "sort"});
}

Tensor argsort(const Tensor& x, int dim, bool descending) {
  return sorted_positions(x, {.dim = dim, .descending = descending});
}

Sorted topk(const Tensor& x, int64_t k, int dim, bool largest) {
  return sorted(x, {.dim = dim, .descending = largest, .k = k, .name = "topk"});
}

}  // namespace tapegrad
