#include "tapegrad/kernels/sum.h"

#include "kernels/checks.h"
#include "kernels/slots/sum.h"
#include "tapegrad/kernels/copy.h"
#include "tapegrad/kernels/elementwise.h"

namespace tapegrad::kernels {

TAPEGRAD_SLOT(sum_to);

void sum_to(const Array& x, const Gradient& out, double scale) {
  if (!out) return;
  const Check check("sum");
  check.floats("x", x);
  check.that(broadcast_shape("sum", x.shape(), out.array.shape()) == x.shape(),
             "x {} cannot be summed to {}", x, out.array);
  const Dtype precise = full_precision(x.dtype());
  check.typed("the result", out.array, out.array.dtype() == precise ? precise : x.dtype(), x);

  if (out.array.shape() == x.shape() && out.array.dtype() == x.dtype()) {
    elementwise_into({.p = scale}, x, {}, out);
  } else if (out.array.dtype() == precise) {
    Array aligned = out.array;
    while (aligned.dim() < x.dim()) aligned = aligned.unsqueeze(0);
    slots::sum_to(x, {aligned, out.add}, scale);
  } else {
    const Array sums = Array::empty(out.array.shape(), precise, x.device());
    sum_to(x, sums, scale);
    assign(sums, out);
  }
}

}  // namespace tapegrad::kernels
