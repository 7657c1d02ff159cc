#include "tapegrad/autograd/ops/activations.h"

#include "autograd/onnx/tracer.h"
#include "autograd/ops/elementwise.h"
#include "autograd/ops/tangents.h"
#include "kernels/checks.h"
#include "kernels/slots/snake.h"
#include "tapegrad/autograd/ops/unary.h"
#include "tapegrad/autograd/record.h"
#include "tapegrad/kernels/snake.h"
#include "tapegrad/kernels/softmax.h"

namespace tapegrad {
namespace {

Tensor activation(const char* op, Function function, const Tensor& x, double slope = 1) {
  return record_elementwise({.function = function, .p = slope, .name = op}, x);
}

Array half(const Array& x, int dim, int which) {
  return x.narrow(dim, which * (x.size(dim) / 2), x.size(dim) / 2);
}

std::vector<Tensor> halves(const Tensor& x, int dim) {
  return x.split({x.size(dim) / 2, x.size(dim) / 2}, dim);
}

std::vector<Tensor> unfused_snake(Inputs in) {
  const Tensor alpha = tangents::per_channel(in[1], in[0]);
  const Tensor beta = in[2].defined() ? tangents::per_channel(in[2], in[0]) : alpha;
  return {in[0] + (sin(alpha * in[0]).square() / (beta + kernels::slots::snake_guard))};
}

/// f(first half, second half), whose two gradients fill one dx.
Tensor gate(const kernels::Elementwise& f, const Tensor& x, int dim) {
  onnx::Tracer::note_arguments(dim);
  const kernels::Check check(f.name);
  check.floats("x", x.array());
  check.that(x.size(check.dim(dim, x.array())) % 2 == 0,
             "dimension {} must have an even size, but x is {}", dim, x.shape());
  Array y = kernels::elementwise(f, half(x.array(), dim, 0), half(x.array(), dim, 1));
  return record(
      f.name, std::move(y), {x},
      [f, x = save(x), dim](const Array& dy, Gradients& dx) {
        const Gradient out = dx[0];
        kernels::elementwise_backward(f, half(*x, dim, 0), half(*x, dim, 1), dy,
                                      {half(out.array, dim, 0), out.add},
                                      {half(out.array, dim, 1), out.add});
      },
      [f, dim](Inputs x, Inputs v) {
        return tangents::of_elementwise(f, halves(x[0], dim), halves(v[0], dim));
      });
}

}  // namespace

Tensor tanh(const Tensor& x) { return activation("tanh", Function::tanh, x); }
Tensor sigmoid(const Tensor& x) { return activation("sigmoid", Function::sigmoid, x); }
Tensor silu(const Tensor& x) { return activation("silu", Function::silu, x); }
Tensor relu(const Tensor& x) { return activation("relu", Function::relu, x); }
Tensor elu(const Tensor& x) { return activation("elu", Function::elu, x); }
Tensor softplus(const Tensor& x) { return activation("softplus", Function::softplus, x); }

Tensor leaky_relu(const Tensor& x, double negative_slope) {
  return activation("leaky_relu", Function::leaky_relu, x, negative_slope);
}

Tensor gelu(const Tensor& x, GeluApproximation approximate) {
  const bool exact = approximate == GeluApproximation::none;
  return activation("gelu", exact ? Function::gelu : Function::gelu_tanh, x);
}

Tensor glu(const Tensor& x, int dim) {
  return gate({.function = Function::glu, .name = "glu"}, x, dim);
}

Tensor gated_tanh(const Tensor& x, int dim) {
  return gate({.function = Function::gated_tanh, .name = "gated_tanh"}, x, dim);
}

Tensor snake(const Tensor& x, const Tensor& alpha, const Tensor& beta) {
  return record(
      "snake", kernels::snake(x.array(), alpha.array(), beta.array()), {x, alpha, beta},
      [x = save(x), alpha = save(alpha), beta = save(beta)](const Array& dy, Gradients& dx) {
        kernels::snake_backward(*x, *alpha, *beta, dy, dx[0], dx.accumulator(1), dx.accumulator(2));
      },
      tangent_of(unfused_snake));
}

Tensor softmax(const Tensor& x, int dim) {
  onnx::Tracer::note_arguments(dim);
  const Array y = kernels::softmax(x.array(), dim);
  return record("softmax", y, {x},
                [y = save(y), dim](const Array& dy, Gradients& dx) {
                  kernels::softmax_backward(*y, dy, dim, dx[0]);
                },
                {[dim](Inputs y, Inputs v) { return tangents::of_softmax(y[0], v[0], dim); },
                 Tangent::Reads::results});
}

Tensor log_softmax(const Tensor& x, int dim) {
  onnx::Tracer::note_arguments(dim);
  const Array y = kernels::log_softmax(x.array(), dim);
  return record("log_softmax", y, {x},
                [y = save(y), dim](const Array& dy, Gradients& dx) {
                  kernels::log_softmax_backward(*y, dy, dim, dx[0]);
                },
                {[dim](Inputs y, Inputs v) { return v[0] - (exp(y[0]) * v[0]).sum(dim, true); },
                 Tangent::Reads::results});
}

}  // namespace tapegrad
