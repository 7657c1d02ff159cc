#include "autograd/ops/elementwise.h"

#include "autograd/host_reads.h"
#include "autograd/onnx/tracer.h"
#include "autograd/ops/tangents.h"
#include "autograd/recording.h"

namespace tapegrad {

Tensor record_elementwise(const kernels::Elementwise& f, const Tensor& a, const Tensor& b) {
  onnx::Tracer::note_arguments(f);
  HostReads::note({f.p, f.q});
  Array y = kernels::elementwise(f, a.array(), b.array());
  if (active_tape() == nullptr) return record(f.name, std::move(y), {a, b}, nullptr);
  return record(
      f.name, std::move(y), {a, b},
      [f, a = save(a), b = save(b)](const Array& dy, Gradients& dx) {
        kernels::elementwise_backward(f, *a, *b, dy, dx[0], dx[1]);
      },
      [f](Inputs x, Inputs v) { return tangents::of_elementwise(f, x, v); });
}

}  // namespace tapegrad
