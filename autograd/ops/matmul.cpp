#include "tapegrad/autograd/ops/matmul.h"

#include "autograd/ops/tangents.h"
#include "tapegrad/autograd/record.h"
#include "tapegrad/kernels/matmul.h"

namespace tapegrad {

Tensor matmul(const Tensor& a, const Tensor& b) {
  if (b.dim() == 1) return matmul(a, b.unsqueeze(1)).squeeze(-1);
  if (a.dim() == 1) return matmul(a.unsqueeze(0), b).squeeze(-2);
  return record(
      "matmul", kernels::matmul(a.array(), b.array()), {a, b},
      [a = save(a), b = save(b)](const Array& dy, Gradients& dx) {
        kernels::matmul_backward(*a, *b, dy, dx[0], dx[1]);
      },
      [](Inputs x, Inputs v) { return tangents::of_product(matmul, x, v); });
}

Tensor linear(const Tensor& x, const Tensor& weight, const Tensor& bias) {
  return record(
      "linear", kernels::linear(x.array(), weight.array(), bias.array()), {x, weight, bias},
      [x = save(x), weight = save(weight)](const Array& dy, Gradients& dx) {
        kernels::linear_backward(*x, *weight, dy, dx[0], dx.accumulator(1), dx.accumulator(2));
      },
      [](Inputs x, Inputs v) {
        const auto product = [](const Tensor& a, const Tensor& b) { return linear(a, b); };
        return tangents::plus(tangents::of_product(product, x, v), v[2]);
      });
}

}  // namespace tapegrad
