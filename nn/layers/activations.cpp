#include "tapegrad/nn/activations.h"

#include "nn/sizes.h"
#include "tapegrad/autograd/ops/factories.h"
#include "tapegrad/autograd/ops/random.h"

namespace tapegrad::nn {

Identity::Identity() : Lambda([](const Tensor& x) { return x; }) {}
ReLU::ReLU() : Lambda(relu) {}
ELU::ELU() : Lambda(elu) {}
SiLU::SiLU() : Lambda(silu) {}
Sigmoid::Sigmoid() : Lambda(sigmoid) {}
Softplus::Softplus() : Lambda(softplus) {}
Tanh::Tanh() : Lambda(tapegrad::tanh) {}

LeakyReLU::LeakyReLU(double negative_slope)
    : Lambda([=](const Tensor& x) { return leaky_relu(x, negative_slope); }) {
  remember<LeakyReLU>(negative_slope);
}

GELU::GELU(GeluApproximation approximate)
    : Lambda([=](const Tensor& x) { return gelu(x, approximate); }) {
  remember<GELU>(approximate);
}

Flatten::Flatten(int first, int last)
    : Lambda([=](const Tensor& x) { return x.flatten(first, last); }) {
  remember<Flatten>(first, last);
}

Unflatten::Unflatten(int dim, const Shape& sizes)
    : Lambda([=](const Tensor& x) { return x.unflatten(dim, sizes); }) {
  remember<Unflatten>(dim, sizes);
}

Dropout::Dropout(double p) : p_(probability("Dropout", "p", p)) { remember<Dropout>(p); }

Tensor Dropout::forward(const Tensor& x) const { return training() ? dropout(x, p_) : x; }

Snake::Snake(int64_t channels, const SnakeOptions& options)
    : alpha(add_parameter("alpha", ones({1, positive("Snake", "channels", channels), 1}))),
      beta(add_parameter("beta", options.beta ? ones_like(alpha) : Tensor())) {
  remember<Snake>(channels, options);
}

Tensor Snake::forward(const Tensor& x) const {
  return snake(x, alpha.flatten(), beta.defined() ? beta.flatten() : beta);
}

}  // namespace tapegrad::nn
