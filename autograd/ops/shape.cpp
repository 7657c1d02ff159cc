#include "tapegrad/autograd/ops/shape.h"

#include <utility>

#include "autograd/host_reads.h"
#include "autograd/onnx/tracer.h"
#include "autograd/ops/tangents.h"
#include "kernels/dims.h"
#include "tapegrad/autograd/record.h"
#include "tapegrad/kernels/copy.h"
#include "tapegrad/kernels/shape.h"
#include "tapegrad/kernels/sum.h"

namespace tapegrad {

Tensor cat(const std::vector<Tensor>& tensors, int dim) {
  onnx::Tracer::note_arguments(dim);
  std::vector<Array> parts;
  parts.reserve(tensors.size());
  for (const Tensor& tensor : tensors) parts.push_back(tensor.array());
  Array y = kernels::cat(parts, dim);
  std::vector<int64_t> sizes;
  sizes.reserve(parts.size());
  for (const Array& part : parts) sizes.push_back(part.size(dim));
  return record("cat", std::move(y), tensors,
                [sizes, dim](const Array& dy, Gradients& dx) {
                  int64_t start = 0;
                  for (size_t i = 0; i < sizes.size(); start += sizes[i++]) {
                    dx.pass(i, dy.narrow(dim, start, sizes[i]));
                  }
                },
                {[sizes, dim](Inputs /*x*/, Inputs v) {
                   const Tensor& like = tangents::any(v);
                   const int axis = checked_dim("cat", dim, like.dim());
                   std::vector<Tensor> moved(v.begin(), v.end());
                   for (size_t i = 0; i < moved.size(); ++i) {
                     if (v[i].defined()) continue;
                     moved[i] =
                         zeros(kernels::with_size(like.shape(), axis, sizes[i]), like.options());
                   }
                   return cat(moved, dim);
                 },
                 Tangent::Reads::nothing});
}

Tensor stack(const std::vector<Tensor>& tensors, int dim) {
  const kernels::Check check("stack");
  check.that(!tensors.empty(), "needs at least one tensor");
  const Array& first = tensors.front().array();
  std::vector<Tensor> parts;
  for (const Tensor& tensor : tensors) {
    check.present("each tensor", tensor.array());
    check.activation("each tensor", tensor.array(), first.shape(), first);
    parts.push_back(tensor.unsqueeze(checked_dim("stack", dim, first.dim() + 1)));
  }
  return cat(parts, dim);
}

Pieces unbind(const Tensor& x, int dim) {
  const kernels::Check check("unbind");
  check.present("x", x.array());
  if (x.size(check.dim(dim, x.array())) == 0) return {};
  std::vector<Tensor> entries = x.split(1, dim);
  for (Tensor& entry : entries) entry = entry.squeeze(dim);
  return entries;
}

Tensor roll(const Tensor& x, const Dims& shifts, const Dims& dims) {
  const kernels::Check check("roll");
  check.present("x", x.array());
  check.that(!dims.empty() && shifts.size() == dims.size(),
             "takes one shift for each dimension, but got the shifts {} for {}", shifts, dims);
  Tensor y = x;
  for (int i = 0; i < dims.size(); ++i) {
    const int dim = check.dim(dims[i], x.array());
    const int64_t size = x.size(dim);
    const int64_t wrapped = size == 0 ? 0 : ((shifts[i] % size) + size) % size;
    HostReads::note({static_cast<double>(wrapped)});
    const Pieces parts = y.split({size - wrapped, wrapped}, dim);
    y = cat({parts[1], parts[0]}, dim);
  }
  return y;
}

Tensor flip(const Tensor& x, const Dims& dims) {
  onnx::Tracer::note_arguments(dims);
  return record(
      "flip", kernels::flip(x.array(), dims), {x},
      [dims](const Array& dy, Gradients& dx) { dx.pass(0, kernels::flip(dy, dims)); },
      linear_tangent([dims](const Tensor& v) { return flip(v, dims); }));
}

Tensor repeat_interleave(const Tensor& x, int64_t repeats, int dim) {
  const kernels::Check check("repeat_interleave");
  check.present("x", x.array());
  check.that(repeats >= 0, "repeats must not be negative, but is {}", repeats);
  dim = check.dim(dim, x.array());
  Shape apart = x.shape();
  apart.insert(dim + 1, repeats);
  const int64_t size = apart.slice(dim, dim + 2).numel();
  const Array y = kernels::empty_as(x.array(), kernels::with_size(x.shape(), dim, size));
  kernels::copy(x.array().unsqueeze(dim + 1), y.view(apart));
  onnx::Tracer::note_arguments(apart, dim);
  return record(
      "repeat_interleave", y, {x},
      [apart, dim](const Array& dy, Gradients& dx) {
        const Gradient out = dx[0];
        kernels::sum_to(dy.view(apart), {out.array.unsqueeze(dim + 1), out.add});
      },
      linear_tangent(
          [repeats, dim](const Tensor& v) { return repeat_interleave(v, repeats, dim); }));
}

Tensor pad(const Tensor& x, const Shape& amounts, PadMode mode, double value) {
  onnx::Tracer::note_arguments(amounts, mode, value);
  return record(
      "pad", kernels::pad(x.array(), amounts, mode, value), {x},
      [amounts, mode](const Array& dy, Gradients& dx) {
        kernels::pad_backward(dy, amounts, mode, dx[0]);
      },
      linear_tangent([amounts, mode](const Tensor& v) { return pad(v, amounts, mode); }));
}

}  // namespace tapegrad
