#include <cmath>

#include "autograd/host_reads.h"
#include "autograd/onnx/tracer.h"
#include "autograd/ops/elementwise.h"
#include "autograd/recording.h"
#include "kernels/checks.h"
#include "tapegrad/autograd/ops/factories.h"
#include "tapegrad/kernels/copy.h"
#include "tapegrad/kernels/random.h"

namespace tapegrad {
namespace {

using kernels::Check;

bool is_or_views_a_result(const Tensor& x) { return is_recorded(x) || is_living(base_of(x)->tape); }

/// Refuses a write that would make a gradient wrong, or whose outcome would depend on its order.
const Array& target(const char* op, const Tensor& x) {
  const Check check(op);
  check.present("the target", x.array());
  onnx::Tracer::refuse(op, x, "writes in place to");
  check.that(!is_or_views_a_result(x),
             "an in-place write is never recorded, and the target is the result of a recorded op; "
             "compute a new tensor instead");
  for (int dim = 0; dim < x.dim(); ++dim) {
    check.that(x.size(dim) <= 1 || x.array().stride(dim) > 0 || x.numel() == 0,
               "the target {} is expanded along dimension {}; clone() it first", x.shape(), dim);
  }
  return x.array();
}

const Array& source(const char* op, const Tensor& from, const Array& to) {
  const Check check(op);
  check.present("the source", from.array());
  onnx::Tracer::refuse(op, from, "writes in place from");
  check.that(!is_recorded(from) || !needs_grad(from),
             "an in-place write is never recorded, so the source's gradient would be lost; compute "
             "a new tensor instead, or detach() the source");
  check.that(kernels::broadcast_shape(op, from.shape(), to.shape()) == to.shape(),
             "the source {} does not broadcast to the target {}", from.shape(), to);
  return from.array();
}

Tensor written(const Tensor& x, const Tensor& from = {}) {
  x.variable()->array.mark_written();
  if (!from.defined() || !is_floating(x.dtype()) || is_paused()) return x;
  if (from.variable() == x.variable()) return x;
  Gap gap = from.requires_grad() ? new_gap(Gap::Cause::write) : gap_of(from);
  if (gap.cause == Gap::Cause::none) return x;
  if (gap.cause != Gap::Cause::gradient) gap.cause = Gap::Cause::write;
  // A leaf that takes a step along a gradient starts afresh from there.
  Variable& base = *base_of(x);
  if (gap.cause == Gap::Cause::write || !base.is_leaf) base.gap = wider(base.gap, gap);
  return x;
}

/// x = f(x, other). Integers are computed in float64, as in the ops.
Tensor update(const Tensor& x, const kernels::Elementwise& f, const Tensor& other = {}) {
  const Check check(f.name);
  HostReads::note({f.p, f.q});
  const Array& a = target(f.name, x);
  Array b = f.is_binary() ? source(f.name, other, a) : Array();
  check.typed("the source", b, a.dtype(), a);
  if (is_floating(a.dtype())) {
    if (b.storage() == a.storage()) b = kernels::clone(b);
    kernels::elementwise_into(f, a, b, a);
  } else {
    check.that(f.p == std::trunc(f.p) && f.q == std::trunc(f.q) && f.function != Function::div,
               "the result may be a fraction, which a tensor of {} cannot hold", a.dtype());
    kernels::copy(kernels::elementwise(f, kernels::to(a, float64), kernels::to(b, float64)), a);
  }
  return written(x, other);
}

}  // namespace

void* Tensor::host_data(Dtype dtype, bool writable) const {
  const Array& x = state("span").array;
  const Check check("span");
  onnx::Tracer::refuse("span", *this, "reads");
  check.that(x.device() == cpu && x.is_contiguous(),
             "needs a contiguous tensor on the CPU; use to(cpu).contiguous(), or to_vector()");
  check.that(x.dtype() == dtype, "the elements are {}, but were asked for as {}", x.dtype(), dtype);
  if (writable) {
    check.that(!is_or_views_a_result(*this),
               "the result of a recorded op is read-only; use span<const T>()");
    written(*this);
  }
  return x.bytes();
}

Tensor Tensor::copy_(const Tensor& source) const {
  const Array& x = target("copy_", *this);
  kernels::copy(kernels::to(tapegrad::source("copy_", source, x), x.device()), x);
  return written(*this, source);
}

Tensor Tensor::fill_(double value) const {
  HostReads::note({value});
  kernels::fill(target("fill_", *this), value);
  return written(*this);
}

Tensor Tensor::add_(const Tensor& other, double alpha) const {
  return update(*this, {.function = Function::combine, .q = alpha, .name = "add_"}, other);
}

Tensor Tensor::sub_(const Tensor& other, double alpha) const {
  return update(*this, {.function = Function::combine, .q = -alpha, .name = "sub_"}, other);
}

Tensor Tensor::mul_(const Tensor& other) const {
  return update(*this, {.function = Function::mul, .name = "mul_"}, other);
}

Tensor Tensor::div_(const Tensor& other) const {
  return update(*this, {.function = Function::div, .name = "div_"}, other);
}

Tensor Tensor::add_(double value) const { return update(*this, {.q = value, .name = "add_"}); }
Tensor Tensor::sub_(double value) const { return update(*this, {.q = -value, .name = "sub_"}); }
Tensor Tensor::mul_(double value) const { return update(*this, {.p = value, .name = "mul_"}); }

Tensor Tensor::div_(double value) const {
  Check("div_").floats("the target", array());
  if (is_half(dtype())) return update(*this, {.p = 1 / value, .name = "div_"});
  return div_(tensor(value, options()));  // As operator/ does, to round only once.
}

Tensor Tensor::lerp_(const Tensor& end, double weight) const {
  return update(
      *this, {.function = Function::combine, .p = 1 - weight, .q = weight, .name = "lerp_"}, end);
}

Tensor Tensor::clamp_(std::optional<double> min, std::optional<double> max) const {
  return update(*this, clamping("clamp_", min, max));
}

Tensor Tensor::normal_(double mean, double deviation, Random& random) const {
  HostReads::note({mean, deviation});
  kernels::fill_normal(target("normal_", *this), next_draw(random), mean, deviation);
  return written(*this);
}

Tensor Tensor::uniform_(double low, double high, Random& random) const {
  HostReads::note({low, high});
  kernels::fill_uniform(target("uniform_", *this), next_draw(random), low, high);
  return written(*this);
}

}  // namespace tapegrad
