#pragma once

#include <iosfwd>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <type_traits>
#include <utility>
#include <vector>

#include "tapegrad/core/array.h"
#include "tapegrad/core/random.h"

namespace tapegrad {

struct Variable;
class Tensor;
namespace nn {
class Module;
}

/// Views of one tensor. They are const, because `x.chunk(2)[0] = t` would write nothing.
using Pieces = const std::vector<Tensor>;

/// What a factory makes. Unset fields follow its input, or else are float32 and the CPU.
struct TensorOptions {
  std::optional<Dtype> dtype = {};
  std::optional<Device> device = {};
};

/// A handle to an array that a Tape can differentiate. Copies are the same tensor, and views share
/// its storage. A default Tensor is undefined and stands for "absent". One that was moved from is
/// undefined too, but is an error even where a tensor may be absent.
class Tensor {
 public:
  Tensor() = default;
  /// A plain value that shares the array's storage. It is undefined if the array is.
  explicit Tensor(Array array);
  Tensor(const Tensor& other) noexcept : variable_(other.variable_), was_moved_(other.was_moved_) {}
  Tensor(Tensor&& other) noexcept
      : variable_(std::move(other.variable_)), was_moved_(std::exchange(other.was_moved_, true)) {}
  ~Tensor() = default;

  /// Makes this handle refer to another tensor. No values are written. A module's parameter takes
  /// only another parameter, since a plain value would no longer learn.
  Tensor& operator=(Tensor other) & {
    if (is_parameter_) check_successor(other);
    variable_ = std::move(other.variable_);
    was_moved_ = other.was_moved_;
    return *this;
  }
  void operator=(const Tensor&) && = delete;  // For y[0] = t, use y[0].copy_(t) or set_grad(t).

  bool defined() const { return variable_ != nullptr; }
  /// The values, for kernels. It is absent if the tensor is undefined.
  const Array& array() const;

  const Shape& shape() const { return array().shape(); }
  int64_t size(int dim) const { return array().size(dim); }
  int dim() const { return array().dim(); }
  int64_t numel() const { return array().numel(); }
  Dtype dtype() const { return array().dtype(); }
  Device device() const { return array().device(); }
  /// For a factory to make a tensor of the same dtype on the same device.
  TensorOptions options() const { return {.dtype = dtype(), .device = device()}; }
  bool is_contiguous() const { return array().is_contiguous(); }

  /// Makes this a leaf, in which Tape::backward accumulates a gradient.
  Tensor requires_grad_(bool required = true) const;
  /// Whether this is such a leaf, or the result of an op on a living tape.
  bool requires_grad() const;
  /// The gradient so far, which is undefined before a backward and after zero_grad. As with
  /// Tape::grad, no backward can pass through it.
  Tensor grad() const;
  /// Replaces the gradient with a copy of `gradient`.
  void set_grad(const Tensor& gradient) const;
  void zero_grad() const;
  /// The same storage, cut off from every tape.
  Tensor detach() const;

  /// What warnings and errors call a parameter. Modules set it.
  const std::string& name() const;
  void set_name(std::string name) const;

  /// Makes every copy of this handle refer to other values, as when a module changes its device.
  /// The gradient is dropped.
  void set_array(Array array) const;

  /// Whether both handles are the same tensor, as tied weights are.
  bool is_same(const Tensor& other) const { return variable_ == other.variable_; }
  /// What identifies the tensor, for use as a key.
  const std::shared_ptr<Variable>& variable() const { return variable_; }

  /// The value of a tensor with one element.
  double item() const;
  /// A row-major copy on the host, converted to T: float, double, int64_t or uint8_t.
  template <class T = float>
  std::vector<T> to_vector() const {
    std::vector<T> values(numel());
    read(values.data(), dtype_of<T>);
    return values;
  }
  /// The elements themselves, of a contiguous tensor of T on the CPU. Unless T is const, the call
  /// counts as an in-place write.
  template <class T>
  std::span<T> span() const {
    void* first = host_data(dtype_of<std::remove_const_t<T>>, !std::is_const_v<T>);
    return {static_cast<T*>(first), static_cast<size_t>(numel())};
  }

  // Copies, which are recorded. All but clone return this tensor if it already is as asked.

  Tensor to(Dtype dtype) const;
  Tensor to(Device device) const;
  Tensor to(const TensorOptions& options) const;
  Tensor contiguous() const;
  Tensor clone() const;

  // Views, which are recorded. A negative dimension or index counts from the end.

  /// One size may be -1. It copies only if the strides allow no view.
  Tensor reshape(const Shape& shape) const;
  /// As reshape, but an error where that would copy.
  Tensor view(const Shape& shape) const;
  Tensor flatten(int first = 0, int last = -1) const;
  Tensor unflatten(int dim, const Shape& sizes) const;
  Tensor permute(const Shape& dims) const;
  Tensor transpose(int a, int b) const;
  /// Drops those of `dims` that have size 1, or with no `dims` all that have.
  Tensor squeeze(const Dims& dims = {}) const;
  Tensor unsqueeze(int dim) const;
  /// Broadcasts. A size of -1 keeps the present one.
  Tensor expand(const Shape& shape) const;
  /// As start:stop:step in Python, with a positive step.
  Tensor slice(int dim, int64_t start, int64_t stop = INT64_MAX, int64_t step = 1) const;
  Tensor narrow(int dim, int64_t start, int64_t length) const;
  Tensor select(int dim, int64_t index) const;
  Tensor operator[](int64_t index) const { return select(0, index); }
  /// Up to `chunks` pieces of one size, of which the last may be shorter.
  Pieces chunk(int64_t chunks, int dim = 0) const;
  /// Pieces of `size`, of which the last may be shorter.
  Pieces split(int64_t size, int dim = 0) const;
  Pieces split(const std::vector<int64_t>& sizes, int dim = 0) const;

  // Short forms of the functions in ops.h.

  Tensor sum(const Dims& dims = {}, bool keepdim = false) const;
  Tensor mean(const Dims& dims = {}, bool keepdim = false) const;
  Tensor abs() const;
  Tensor exp() const;
  Tensor log() const;
  Tensor sqrt() const;
  Tensor square() const;
  Tensor pow(double exponent) const;
  Tensor clamp(std::optional<double> min, std::optional<double> max = {}) const;

  // In-place writes, for initialisers, buffers and optimisers. They are never recorded, so they are
  // an error on or from the result of a recorded op, and a backward cannot pass through one to a
  // leaf that was its source. A source broadcasts, and may overlap this.

  /// The source may have any dtype and device.
  Tensor copy_(const Tensor& source) const;
  Tensor fill_(double value) const;
  Tensor zero_() const { return fill_(0); }
  /// Adds `alpha` times `other`.
  Tensor add_(const Tensor& other, double alpha = 1) const;
  Tensor add_(double value) const;
  Tensor sub_(const Tensor& other, double alpha = 1) const;
  Tensor sub_(double value) const;
  Tensor mul_(const Tensor& other) const;
  Tensor mul_(double value) const;
  Tensor div_(const Tensor& other) const;
  Tensor div_(double value) const;
  /// Moves the share `weight` of the way to `end`.
  Tensor lerp_(const Tensor& end, double weight) const;
  Tensor clamp_(std::optional<double> min, std::optional<double> max = {}) const;
  Tensor normal_(double mean = 0, double deviation = 1, Random& random = default_random()) const;
  Tensor uniform_(double low = 0, double high = 1, Random& random = default_random()) const;

 private:
  Variable& state(const char* op) const;
  void read(void* target, Dtype dtype) const;
  void* host_data(Dtype dtype, bool writable) const;
  void check_successor(const Tensor& other) const;

  std::shared_ptr<Variable> variable_;
  bool was_moved_ = false;
  /// Of the module's own handle, and of no copy.
  bool is_parameter_ = false;
  friend nn::Module;
};

/// The values, cut short if there are many, then the shape, dtype and device.
std::string to_string(const Tensor& x);
std::ostream& operator<<(std::ostream& stream, const Tensor& x);

}  // namespace tapegrad
