#include "kernels/cuda/device/accumulate.h"

#include "kernels/portable/portable.h"

namespace tapegrad::kernels::gpu {
namespace {

template <class From, class To>
void accumulate_as(const Array& from, const Array& to) {
  const From* source = from.data<From>();
  To* target = to.data<To>();
  for_each(Loop(to, from),
           [=] TAPEGRAD_HD(const Offsets& at) { put(target[at[0]], source[at[1]], true); });
}

}  // namespace

void accumulate(const Array& from, const Array& to) {
  with_float("accumulate", is_half(from.dtype()) ? from.dtype() : to.dtype(), [&]<class T>() {
    if (from.dtype() == to.dtype()) return accumulate_as<T, T>(from, to);
    if (is_half(from.dtype())) return accumulate_as<T, Real<T>>(from, to);
    accumulate_as<Real<T>, T>(from, to);
  });
}

}  // namespace tapegrad::kernels::gpu
