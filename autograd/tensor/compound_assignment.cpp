#include "autograd/recording.h"
#include "core/check.h"
#include "tapegrad/autograd/ops/arithmetic.h"

namespace tapegrad {
namespace {

/// Whether anything but this handle, and the backwards that saved them, can see the values.
bool is_shared(const Tensor& x) {
  const std::shared_ptr<Variable>& base = x.variable()->base;
  const Variable& root = base ? *base : *x.variable();
  const Variable& first = root.lender ? *root.lender : root;
  const int own_holders = 1 + (base ? 1 : 0) + (root.lender ? 1 : 0);
  return x.variable().use_count() > 1 || base.use_count() > 1 || root.lender.use_count() > 1 ||
         (first.is_borrowed && x.array().storage().use_count() > own_holders);
}

template <char Sign, class T>
Tensor computed(const Tensor& a, const T& b) {
  return Sign == '+' ? a + b : Sign == '-' ? a - b : Sign == '*' ? a * b : a / b;
}

template <char Sign, class T>
Tensor overwritten(const Tensor& a, const T& b) {
  return Sign == '+' ? a.add_(b) : Sign == '-' ? a.sub_(b) : Sign == '*' ? a.mul_(b) : a.div_(b);
}

template <char Sign, class T>
Tensor& assign(const char* in_place, Tensor& a, const T& b) {
  require(a.array(), "{}=: the tensor is undefined", Sign);
  if (a.variable()->is_leaf) {
    require(active_tape() == nullptr,
            "{0}=: a tape cannot record a write to a leaf; update it inside NoGrad, or make a new "
            "tensor with a {0} b",
            Sign);
    return a = overwritten<Sign>(a, b);
  }
  require(!is_paused() || !is_recorded(a),
          "{0}=: inside NoGrad this would cut the tensor off its tape; write a = a {0} b if that "
          "is meant",
          Sign);
  require(!is_shared(a),
          "{0}=: a copy or a view shares the tensor {1}, and would keep the old values; write "
          "a = a {0} b to change this handle alone, or a.{2}(b) to change them all",
          Sign, a.array(), in_place);
  return a = computed<Sign>(a, b);
}

}  // namespace

Tensor& operator+=(Tensor& a, const Tensor& b) { return assign<'+'>("add_", a, b); }
Tensor& operator-=(Tensor& a, const Tensor& b) { return assign<'-'>("sub_", a, b); }
Tensor& operator*=(Tensor& a, const Tensor& b) { return assign<'*'>("mul_", a, b); }
Tensor& operator/=(Tensor& a, const Tensor& b) { return assign<'/'>("div_", a, b); }
Tensor& operator+=(Tensor& a, double b) { return assign<'+'>("add_", a, b); }
Tensor& operator-=(Tensor& a, double b) { return assign<'-'>("sub_", a, b); }
Tensor& operator*=(Tensor& a, double b) { return assign<'*'>("mul_", a, b); }
Tensor& operator/=(Tensor& a, double b) { return assign<'/'>("div_", a, b); }

}  // namespace tapegrad
