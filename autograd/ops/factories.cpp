#include "tapegrad/autograd/ops/factories.h"

#include <algorithm>
#include <cmath>
#include <cstring>

#include "autograd/ops/allocate.h"
#include "kernels/dims.h"
#include "tapegrad/kernels/copy.h"
#include "tapegrad/kernels/reduce.h"

namespace tapegrad {
namespace {

using kernels::Check;

/// 0, 1, 2 and so on in float64, made on the device so that a captured step can hold it.
Tensor counting(const char* op, int64_t count, const TensorOptions& options) {
  const Tensor steps = allocated(op, {count}, {.dtype = float64, .device = options.device});
  return Tensor(kernels::cumsum(steps.fill_(1).array(), 0)).sub_(1);
}

Tensor literal(const std::vector<double>& values, const Shape& shape,
               const TensorOptions& options) {
  return tensor(values, shape,
                {.dtype = options.dtype.value_or(float32), .device = options.device});
}

}  // namespace

Tensor allocated(const char* op, const Shape& shape, const TensorOptions& options) {
  require(std::ranges::all_of(shape, [](int64_t size) { return size >= 0; }),
          "{}: sizes must not be negative, but the shape is {}", op, shape);
  return Tensor(Array::empty(shape, options.dtype.value_or(float32), options.device.value_or(cpu)));
}

Tensor allocated_like(const char* op, const Tensor& x, const TensorOptions& options) {
  Check(op).present("x", x.array());
  return Tensor(Array::empty(x.shape(), x.array().layout().order(),
                             options.dtype.value_or(x.dtype()),
                             options.device.value_or(x.device())));
}

Tensor empty(const Shape& shape, const TensorOptions& options) {
  return allocated("empty", shape, options);
}

Tensor zeros(const Shape& shape, const TensorOptions& options) {
  return allocated("zeros", shape, options).fill_(0);
}

Tensor ones(const Shape& shape, const TensorOptions& options) {
  return allocated("ones", shape, options).fill_(1);
}

Tensor full(const Shape& shape, double value, const TensorOptions& options) {
  return allocated("full", shape, options).fill_(value);
}

Tensor empty_like(const Tensor& x, const TensorOptions& options) {
  return allocated_like("empty_like", x, options);
}

Tensor zeros_like(const Tensor& x, const TensorOptions& options) {
  return allocated_like("zeros_like", x, options).fill_(0);
}

Tensor ones_like(const Tensor& x, const TensorOptions& options) {
  return allocated_like("ones_like", x, options).fill_(1);
}

Tensor full_like(const Tensor& x, double value, const TensorOptions& options) {
  return allocated_like("full_like", x, options).fill_(value);
}

Tensor arange(Scalar start, Scalar stop, Scalar step, const TensorOptions& options) {
  const double steps = (stop.value - start.value) / step.value;
  require(steps >= 0 && steps < 0x1p53, "arange: steps of {} do not lead from {} to {}", step.value,
          start.value, stop.value);
  const bool integers = start.is_integer && stop.is_integer && step.is_integer;
  const Tensor values = counting("arange", static_cast<int64_t>(std::ceil(steps)), options);
  return values.mul_(step.value)
      .add_(start.value)
      .to(options.dtype.value_or(integers ? int64 : float32));
}

Tensor arange(Scalar start, Scalar stop, const TensorOptions& options) {
  return arange(start, stop, 1, options);
}

Tensor arange(Scalar stop, const TensorOptions& options) { return arange(0, stop, 1, options); }

Tensor linspace(double first, double last, int64_t count, const TensorOptions& options) {
  const Tensor values = counting("linspace", count, options);
  const double step = count > 1 ? (last - first) / static_cast<double>(count - 1) : 0;
  values.mul_(step).add_(first);
  if (count > 1) values[-1].fill_(last);
  return values.to(options.dtype.value_or(float32));
}

Tensor eye(int64_t size, const TensorOptions& options) {
  Tensor result = allocated("eye", {size, size}, options).fill_(0);
  kernels::fill(result.array().as_strided({size}, {size + 1}), 1);
  return result;
}

Tensor tensor(double value, const TensorOptions& options) { return full({}, value, options); }

Tensor tensor(std::initializer_list<double> values, const Shape& shape,
              const TensorOptions& options) {
  return literal(values, shape, options);
}

Tensor tensor(std::initializer_list<std::initializer_list<double>> rows,
              const TensorOptions& options) {
  const int64_t width = rows.size() == 0 ? 0 : std::ssize(*rows.begin());
  std::vector<double> values;
  for (const std::initializer_list<double>& row : rows) {
    require(std::ssize(row) == width, "tensor: the rows must have one length, but got {} and {}",
            width, row.size());
    values.insert(values.end(), row);
  }
  return literal(values, {std::ssize(rows), width}, options);
}

Tensor tensor_from_host(const void* values, int64_t count, Dtype dtype, const Shape& shape,
                        const TensorOptions& options) {
  const Array host = Array::empty(inferred_shape(Check("tensor"), shape, count), dtype);
  if (count > 0) std::memcpy(host.bytes(), values, count * size_of(dtype));
  return Tensor(kernels::to(host, options.dtype.value_or(dtype))).to(options.device.value_or(cpu));
}

}  // namespace tapegrad
