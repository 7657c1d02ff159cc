#include "tapegrad/kernels/copy.h"

#include "core/backend.h"
#include "kernels/checks.h"
#include "kernels/slots/copy.h"
#include "tapegrad/kernels/elementwise.h"

namespace tapegrad::kernels {

TAPEGRAD_SLOT(copy);
TAPEGRAD_SLOT(fill);
TAPEGRAD_SLOT(accumulate);

namespace {

/// Only dense blocks travel. Whatever else the copy does happens on either side.
void transfer(const Array& from, const Array& to) {
  if (to.numel() == 0) return;
  const Array source = from.is_dense() ? from : clone(from);
  const Shape order = source.layout().order();
  const bool direct =
      to.dtype() == source.dtype() && to.shape() == source.shape() && to.layout().has_order(order);
  const Array target =
      direct ? to : Array::empty(source.shape(), order, source.dtype(), to.device());
  const int64_t bytes = source.numel() * size_of(source.dtype());
  if (to.device() == cuda) {
    backend().upload(source.bytes(), target.bytes(), bytes);
  } else {
    backend().download(source.bytes(), target.bytes(), bytes);
  }
  if (!direct) slots::copy(to, target);
}

}  // namespace

void copy(const Array& from, const Array& to) {
  const Check check("copy");
  check.present("the source", from);
  check.present("the target", to);
  check.that(broadcast_shape("copy", from.shape(), to.shape()) == to.shape(),
             "the source {} does not broadcast to the target {}", from, to);
  if (from.device() != to.device()) {
    transfer(from, to);
    return;
  }
  // Overlapping views would be read after being written.
  slots::copy(to, from.storage() == to.storage() ? clone(from) : from);
}

void assign(const Array& from, const Gradient& to) {
  if (!to) return;
  if (!to.add) return copy(from, to.array);
  const bool fits = from.device() == to.array.device() &&
                    broadcast_shape("assign", from.shape(), to.array.shape()) == to.array.shape();
  if (fits && slots::accumulate.try_tuned(to.array, from)) return;
  elementwise_into({}, kernels::to(from, to.array.dtype()), {}, to);
}

void fill(const Array& x, double value) {
  Check("fill").present("x", x);
  slots::fill(x, value);
}

Array zeros(const Shape& shape, Dtype dtype, Device device) {
  Array result = Array::empty(shape, dtype, device);
  fill(result, 0);
  return result;
}

Array zeros_like(const Layout& like) {
  Array result = Array::empty_like(like);
  fill(result, 0);
  return result;
}

namespace {

Array copied(const Array& x, const Shape& order, Dtype dtype, Device device) {
  Array result = Array::empty(x.shape(), order, dtype, device);
  copy(x, result);
  return result;
}

}  // namespace

Array clone(const Array& x) { return copied(x, x.layout().order(), x.dtype(), x.device()); }

Array to(const Array& x, Dtype dtype) {
  return !x || x.dtype() == dtype ? x : copied(x, x.layout().order(), dtype, x.device());
}

Array to(const Array& x, Device device) {
  return !x || x.device() == device ? x : copied(x, x.layout().order(), x.dtype(), device);
}

Array to_order(const Array& x, const Shape& order) {
  return !x || x.layout().has_order(order) ? x : copied(x, order, x.dtype(), x.device());
}

Array contiguous(const Array& x) { return to_order(x, row_major(x.dim())); }

Array reshape(const Array& x, const Shape& shape) {
  if (std::optional<Array> view = x.try_view(shape)) return *std::move(view);
  return contiguous(x).view(shape);
}

}  // namespace tapegrad::kernels
