#include "kernels/slots/snake.h"

#include "kernels/checks.h"
#include "tapegrad/kernels/copy.h"
#include "tapegrad/kernels/snake.h"

namespace tapegrad::kernels {

TAPEGRAD_SLOT(snake);
TAPEGRAD_SLOT(snake_backward);

namespace {

void check_snake(const Check& check, const Array& x, const Array& alpha, const Array& beta) {
  check.floats("x", x);
  check.that(x.dim() >= 2, "x must be (N, C, ...), but is {}", x);
  check.present("alpha", alpha);
  check.parameter("alpha", alpha, {x.size(1)}, x);
  check.parameter("beta", beta, {x.size(1)}, x);
}

}  // namespace

Array snake(const Array& x, const Array& alpha, const Array& beta) {
  check_snake(Check("snake"), x, alpha, beta);
  Array y = Array::empty_like(x);
  slots::snake(x, contiguous(alpha), contiguous(beta ? beta : alpha), y);
  return y;
}

void snake_backward(const Array& x, const Array& alpha, const Array& beta, const Array& dy,
                    const Gradient& dx, const Array& dalpha, const Array& dbeta) {
  const Check check("snake");
  check_snake(check, x, alpha, beta);
  check.incoming(dy, x.shape(), x);
  check.gradient("dx", dx, x);
  check.parameter("dalpha", dalpha, alpha.shape(), x);
  check.parameter("dbeta", dbeta, alpha.shape(), x);
  check.that(beta || !dbeta, "got dbeta, but no beta");

  const Array sums =
      dalpha || dbeta ? Array::empty({2, x.size(1)}, alpha.dtype(), x.device()) : Array();
  slots::snake_backward(x, contiguous(alpha), contiguous(beta ? beta : alpha), dy, dx, sums);
  if (!sums) return;
  assign(sums.select(0, 0), {dalpha, true});
  assign(sums.select(0, 1), {beta ? dbeta : dalpha, true});
}

}  // namespace tapegrad::kernels
