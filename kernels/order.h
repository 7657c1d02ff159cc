#pragma once

#include "tapegrad/kernels/copy.h"

namespace tapegrad::kernels {

inline Array to_channels_last(const Array& x) { return to_order(x, channels_last(x.dim())); }

inline Array empty_channels_last(const Shape& shape, const Array& like) {
  return Array::empty(shape, channels_last(shape.size()), like.dtype(), like.device());
}

/// For a kernel that writes only dense arrays in one order: calls write(out), or write(temporary)
/// and then moves the result into `out`.
template <class Write>
void write_in_order(const Gradient& out, const Shape& order, const Write& write) {
  if (!out || out.array.layout().has_order(order)) {
    write(out);
    return;
  }
  const Array dense = Array::empty(out.array.shape(), order, out.array.dtype(), out.array.device());
  write(Gradient(dense));
  assign(dense, out);
}

}  // namespace tapegrad::kernels
