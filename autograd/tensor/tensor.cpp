#include "tapegrad/autograd/tensor.h"

#include <utility>

#include "autograd/onnx/tracer.h"
#include "autograd/recording.h"
#include "kernels/checks.h"
#include "tapegrad/kernels/copy.h"

namespace tapegrad {

Tensor::Tensor(Array array) {
  if (array) variable_ = std::make_shared<Variable>(std::move(array));
}

Variable& Tensor::state(const char* op) const {
  require(!was_moved_, "{}: the tensor was moved away; use the one that it was moved to", op);
  require(variable_, "{}: the tensor is undefined", op);
  return *variable_;
}

void Tensor::check_successor(const Tensor& other) const {
  if (!defined() || !variable_->is_leaf || !other.defined()) return;
  require(other.variable_->is_leaf || !other.name().empty(),
          "the parameter {} would no longer learn if it were replaced by a plain value; write the "
          "values with copy_(), or assign a tensor with requires_grad_()",
          name());
}

const Array& Tensor::array() const {
  if (variable_) return variable_->array;
  require(!was_moved_, "Tensor: this tensor was moved away; use the one that it was moved to");
  static const Array absent;
  return absent;
}

Tensor Tensor::requires_grad_(bool required) const {
  Variable& self = state("requires_grad_");
  require(!is_recorded(*this),
          "requires_grad_: this tensor is the result of a recorded op; detach() it first, or use "
          "Tape::grad to get its gradient");
  require(!required || is_floating(dtype()), "requires_grad_: needs floats, but the tensor is {}",
          dtype());
  if (required && !self.is_leaf) self.gap = {};
  self.is_leaf = required;
  return *this;
}

bool Tensor::requires_grad() const {
  return variable_ && (variable_->is_leaf || is_recorded(*this));
}

Tensor Tensor::grad() const {
  require(!is_recorded(*this),
          "grad: only leaves keep a gradient; use Tape::grad for the result of an op");
  Variable& self = state("grad");
  const std::scoped_lock lock(self.grad_mutex);
  Tensor gradient(self.grad);
  if (self.grad && active_tape() != nullptr)
    gradient.variable_->gap = new_gap(Gap::Cause::gradient);
  return gradient;
}

void Tensor::set_grad(const Tensor& gradient) const {
  Variable& self = state("set_grad");
  const kernels::Check check("set_grad");
  check.present("the gradient", gradient.array());
  check.gradient("the gradient", gradient.array(), self.array);
  Array copy = Array::empty_like(self.array);
  kernels::copy(gradient.array(), copy);
  const std::scoped_lock lock(self.grad_mutex);
  self.grad = std::move(copy);
}

void Tensor::zero_grad() const {
  Variable& self = state("zero_grad");
  const std::scoped_lock lock(self.grad_mutex);
  self.grad = {};
}

Tensor Tensor::detach() const {
  Tensor value(array());
  if (!defined()) return value;
  const std::shared_ptr<Variable>& base = base_of(*this);
  value.variable_->lender = base->lender ? base->lender : base;
  if (auto* tracer = onnx::Tracer::current()) tracer->note_op("detach", {&value, 1}, {*this});
  return value;
}

const std::string& Tensor::name() const { return state("name").name; }
void Tensor::set_name(std::string name) const { state("set_name").name = std::move(name); }

void Tensor::set_array(Array array) const {
  Variable& self = state("set_array");
  require(array, "set_array: the array is absent");
  for (const Recording* tape : living_tapes()) {
    require(tape->find(*this) == no_node, "set_array: a living tape has recorded this tensor");
  }
  self.array = std::move(array);
  self.grad = {};
  self.base = self.lender = nullptr;
  self.is_borrowed = true;
}

}  // namespace tapegrad
