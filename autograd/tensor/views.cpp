#include <algorithm>
#include <utility>

#include "autograd/host_reads.h"
#include "autograd/onnx/tracer.h"
#include "kernels/dims.h"
#include "tapegrad/autograd/record.h"
#include "tapegrad/kernels/copy.h"
#include "tapegrad/kernels/shape.h"
#include "tapegrad/kernels/sum.h"

namespace tapegrad {
namespace {

using kernels::Check;

const Array& values(const char* op, const Tensor& x) {
  Check(op).present("x", x.array());
  return x.array();
}

Tensor record_reshape(const char* op, const Tensor& x, Array y) {
  const Shape sizes = y.shape();
  return record(
      op, std::move(y), {x},
      [shape = x.shape()](const Array& dy, Gradients& dx) {
        if (const std::optional<Array> view = dy.try_view(shape)) {
          dx.pass(0, *view);
          return;
        }
        const Gradient out = dx[0];
        if (const std::optional<Array> target = out.array.try_view(dy.shape())) {
          kernels::assign(dy, {*target, out.add});
        } else {
          kernels::assign(kernels::reshape(dy, shape), out);
        }
      },
      linear_tangent([sizes](const Tensor& v) { return v.reshape(sizes); }));
}

Tensor record_slice(const char* op, const Tensor& x, Array y, const kernels::Slice& range) {
  onnx::Tracer::note_arguments(range);
  HostReads::note({static_cast<double>(range.start)});
  const Shape sizes = y.shape();
  return record(
      op, std::move(y), {x},
      [range](const Array& dy, Gradients& dx) {
        const Gradient out = dx[0];
        kernels::slice_backward(dy.dim() < out.array.dim() ? dy.unsqueeze(range.dim) : dy, range,
                                out);
      },
      linear_tangent([range, sizes](const Tensor& v) {
        return v.slice(range.dim, range.start, range.stop, range.step).reshape(sizes);
      }));
}

std::vector<Tensor> record_split(const char* op, const Tensor& x, const std::vector<int64_t>& sizes,
                                 int dim) {
  onnx::Tracer::note_arguments(sizes, dim);
  std::vector<Array> parts;
  for (int64_t start = 0; const int64_t size : sizes) {
    parts.push_back(x.array().narrow(dim, start, size));
    start += size;
  }
  return record(
      op, std::move(parts), {x},
      [dim](std::span<const Array> dy, Gradients& dx) { kernels::cat_into(dy, dim, dx[0]); },
      linear_tangent([sizes, dim](const Tensor& v) { return v.split(sizes, dim); }));
}

/// An empty dimension gives one empty piece.
std::vector<int64_t> piece_sizes(int64_t total, int64_t size) {
  std::vector<int64_t> sizes(total / size, size);
  if (total % size != 0 || total == 0) sizes.push_back(total % size);
  return sizes;
}

Shape spliced(const Shape& shape, int first, int last, const Shape& sizes) {
  Shape result = shape.slice(0, first);
  for (const int64_t size : sizes) result.push_back(size);
  for (const int64_t size : shape.slice(last + 1, shape.size())) result.push_back(size);
  return result;
}

}  // namespace

Tensor Tensor::reshape(const Shape& shape) const {
  const Array& x = values("reshape", *this);
  const Shape sizes = kernels::inferred_shape(Check("reshape"), shape, x.numel());
  return record_reshape("reshape", *this, kernels::reshape(x, sizes));
}

Tensor Tensor::view(const Shape& shape) const {
  const Array& x = values("view", *this);
  const std::optional<Array> y = x.try_view(inferred_shape(Check("view"), shape, x.numel()));
  if (!y)
    fail("view: x {} with strides {} needs a copy to be {}; use reshape", x, x.strides(), shape);
  return record_reshape("view", *this, *y);
}

Tensor Tensor::flatten(int first, int last) const {
  const Array& x = values("flatten", *this);
  if (x.dim() == 0) return reshape({1});
  const Check check("flatten");
  first = check.dim(first, x);
  last = check.dim(last, x);
  check.that(first <= last, "the first dimension, {}, comes after the last, {}", first, last);
  return reshape(spliced(shape(), first, last, {shape().slice(first, last + 1).numel()}));
}

Tensor Tensor::unflatten(int dim, const Shape& sizes) const {
  const Check check("unflatten");
  dim = check.dim(dim, values("unflatten", *this));
  return reshape(spliced(shape(), dim, dim, inferred_shape(check, sizes, size(dim))));
}

Tensor Tensor::squeeze(const Dims& dims) const {
  const auto listed = listed_dims(Check("squeeze"), array(), dims);
  Shape sizes;
  for (int i = 0; i < dim(); ++i) {
    if (!listed[i] || size(i) != 1) sizes.push_back(size(i));
  }
  return record_reshape("squeeze", *this, array().view(sizes));
}

Tensor Tensor::unsqueeze(int dim) const {
  return record_reshape("unsqueeze", *this, values("unsqueeze", *this).unsqueeze(dim));
}

Tensor Tensor::permute(const Shape& dims) const {
  onnx::Tracer::note_arguments(dims);
  Array y = values("permute", *this).permute(dims);
  Shape inverse = dims;
  for (int i = 0; i < dim(); ++i) inverse[checked_dim("permute", dims[i], dim())] = i;
  return record(
      "permute", std::move(y), {*this},
      [inverse](const Array& dy, Gradients& dx) { dx.pass(0, dy.permute(inverse)); },
      linear_tangent([dims](const Tensor& v) { return v.permute(dims); }));
}

Tensor Tensor::transpose(int a, int b) const {
  onnx::Tracer::note_arguments(a, b);
  return record(
      "transpose", values("transpose", *this).transpose(a, b), {*this},
      [a, b](const Array& dy, Gradients& dx) { dx.pass(0, dy.transpose(a, b)); },
      linear_tangent([a, b](const Tensor& v) { return v.transpose(a, b); }));
}

Tensor Tensor::expand(const Shape& shape) const {
  const Array& x = values("expand", *this);
  Shape sizes = shape;
  for (int back = 1; back <= std::min(x.dim(), sizes.size()); ++back) {
    if (sizes[sizes.size() - back] == -1) sizes[sizes.size() - back] = x.size(-back);
  }
  require(std::ranges::all_of(sizes, [](int64_t size) { return size >= 0; }),
          "expand: x {} cannot be broadcast to {}", x, shape);
  return record(
      "expand", x.expand(sizes), {*this},
      [](const Array& dy, Gradients& dx) { kernels::sum_to(dy, dx[0]); },
      linear_tangent(std::identity()));
}

Tensor Tensor::slice(int dim, int64_t start, int64_t stop, int64_t step) const {
  const kernels::Slice range{.dim = dim, .start = start, .stop = stop, .step = step};
  return record_slice("slice", *this, kernels::slice(array(), range), range);
}

Tensor Tensor::narrow(int dim, int64_t start, int64_t length) const {
  const Array& x = values("narrow", *this);
  const int64_t size = x.size(Check("narrow").dim(dim, x));
  if (start < 0 && start >= -size) start += size;
  Array y = x.narrow(dim, start, length);
  return record_slice("narrow", *this, std::move(y),
                      {.dim = dim, .start = start, .stop = start + length});
}

Tensor Tensor::select(int dim, int64_t index) const {
  Array y = values("select", *this).select(dim, index);
  if (index < 0) index += size(dim);
  return record_slice("select", *this, std::move(y),
                      {.dim = dim, .start = index, .stop = index + 1});
}

Pieces Tensor::chunk(int64_t chunks, int dim) const {
  const Check check("chunk");
  const int64_t total = size(check.dim(dim, values("chunk", *this)));
  check.that(chunks > 0, "the number of chunks must be positive, but is {}", chunks);
  return record_split("chunk", *this,
                      piece_sizes(total, 1 + (std::max<int64_t>(total - 1, 0) / chunks)), dim);
}

Pieces Tensor::split(int64_t size, int dim) const {
  const Check check("split");
  const int64_t total = this->size(check.dim(dim, values("split", *this)));
  check.that(size > 0, "the size must be positive, but is {}", size);
  return record_split("split", *this, piece_sizes(total, size), dim);
}

Pieces Tensor::split(const std::vector<int64_t>& sizes, int dim) const {
  const Check check("split");
  int64_t left = size(check.dim(dim, values("split", *this)));
  for (const int64_t piece : sizes) left = piece >= 0 && piece <= left ? left - piece : -1;
  check.that(left == 0 && !sizes.empty(),
             "the sizes must add up to the {} entries of dimension {} of x {}", size(dim), dim,
             array());
  return record_split("split", *this, sizes, dim);
}

}  // namespace tapegrad
