#include <algorithm>
#include <ostream>
#include <utility>

#include "autograd/onnx/tracer.h"
#include "kernels/checks.h"
#include "tapegrad/autograd/record.h"
#include "tapegrad/kernels/copy.h"

namespace tapegrad {
namespace {

Tensor record_copy(const char* op, const Tensor& x, Array y) {
  return record(
      op, std::move(y), {x},
      [dtype = x.dtype(), device = x.device()](const Array& dy, Gradients& dx) {
        dx.pass(0, kernels::to(kernels::to(dy, device), dtype));
      },
      linear_tangent(std::identity()));
}

/// A large tensor shows this many entries at each end of a dimension.
constexpr int64_t edge_entries = 3;
constexpr int64_t most_printed = 1000;

std::string number_text(const Tensor& x) {
  return is_floating(x.dtype()) ? text("{:.6g}", x.item()) : text("{}", x.to_vector<int64_t>()[0]);
}

std::string values_text(const Tensor& x, bool shorten, size_t indent) {
  if (x.dim() == 0) return number_text(x);
  const std::string separator =
      x.dim() == 1 ? ", " : "," + std::string(x.dim() - 1, '\n') + std::string(indent + 1, ' ');
  std::string result = "[";
  for (int64_t i = 0; i < x.size(0); ++i) {
    if (i > 0) result += separator;
    if (shorten && i == edge_entries && x.size(0) > 2 * edge_entries) {
      result += "..." + separator;
      i = x.size(0) - edge_entries;
    }
    result += values_text(x[i], shorten, indent + 1);
  }
  return result + "]";
}

}  // namespace

Tensor Tensor::to(Dtype dtype) const { return to(TensorOptions{.dtype = dtype}); }
Tensor Tensor::to(Device device) const { return to(TensorOptions{.device = device}); }

Tensor Tensor::to(const TensorOptions& options) const {
  state("to");
  Array y = kernels::to(kernels::to(array(), options.device.value_or(device())),
                        options.dtype.value_or(dtype()));
  return y.storage() == array().storage() ? *this : record_copy("to", *this, std::move(y));
}

Tensor Tensor::contiguous() const {
  state("contiguous");
  return is_contiguous() ? *this : record_copy("contiguous", *this, kernels::contiguous(array()));
}

Tensor Tensor::clone() const {
  state("clone");
  return record_copy("clone", *this, kernels::clone(array()));
}

double Tensor::item() const {
  state("item");
  require(numel() == 1, "item: needs one element, but the tensor is {}", array());
  double value = 0;
  read(&value, float64);
  return value;
}

void Tensor::read(void* target, Dtype dtype) const {
  state("to_vector");
  onnx::Tracer::refuse("item or to_vector", *this, "reads");
  if (numel() == 0) return;
  const Array flat = Array::borrow(target, {.shape = {numel()}, .strides = {1}, .dtype = dtype});
  kernels::copy(kernels::to(array(), cpu), flat.view(shape()));
}

std::string to_string(const Tensor& x) {
  if (!x.defined()) return "tensor(undefined)";
  const std::string opening = "tensor(";
  const std::string values =
      x.numel() == 0 ? "[]"
                     : values_text(x.detach().to(cpu), x.numel() > most_printed, opening.size());
  return text("{}{}, shape={}, dtype={}, device={})", opening, values, x.shape(), x.dtype(),
              x.device());
}

std::ostream& operator<<(std::ostream& stream, const Tensor& x) { return stream << to_string(x); }

}  // namespace tapegrad
