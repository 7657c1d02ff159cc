// A critic's loss with the gradient penalty of Gulrajani et al. 2017 (algorithm 1), and with R1.
// The critic has spectral norm and self-attention, as in Zhang et al. 2019.

#include "port.h"

namespace {

using tg::Tensor;

struct Critic : nn::Layer {
  nn::Conv2d& conv1 =
      add("conv1", nn::spectral_norm(nn::Conv2d(3, 8, 4, {.stride = 2, .padding = 1})));
  nn::Conv2d& conv2 = add("conv2", nn::Conv2d(8, 8, 3, {.padding = 1}));
  nn::GroupNorm& norm = add("norm", nn::GroupNorm(2, 8));
  nn::MultiheadAttention& attention = add("attention", nn::MultiheadAttention(8, 2));
  nn::LayerNorm& last_norm = add("last_norm", nn::LayerNorm(8));
  nn::Linear& head = add("head", nn::Linear(8, 1));

  Tensor forward(const Tensor& x) const override {
    Tensor h = tg::leaky_relu(conv1(x), 0.2);
    h = tg::avg_pool2d(h + tg::silu(norm(conv2(h))), 2).flatten(2).transpose(1, 2);
    return head(tg::gelu(last_norm(h + attention(h))).sum(1));
  }
};

struct Gan : nn::Module {
  nn::Sequential& generator =
      add("generator", nn::Sequential(nn::ConvTranspose2d(4, 8, 4), nn::ReLU(),
                                      nn::ConvTranspose2d(8, 3, 4, {.stride = 4}), nn::Tanh()));
  Critic& critic = add("critic", Critic());
};

Tensor critic_loss(const Gan& gan, const tg::NamedTensors& in, tg::Tape& tape) {
  const Tensor real = in["real"].requires_grad_();
  // The fakes stay attached, so that the penalty's gradient is checked in the generator too.
  const Tensor fake = gan.generator(in["z"]);
  const Tensor mixed = (in["eps"] * real) + ((1 - in["eps"]) * fake);
  const Tensor slope = tape.grad(gan.critic(mixed).sum(), {mixed}, {.create_graph = true})[0];
  const Tensor penalty = (tg::norm(slope.flatten(1), 1) - 1).square().mean();

  const Tensor real_score = gan.critic(real);
  const Tensor r1 =
      tape.grad(real_score.sum(), {real}, {.create_graph = true})[0].square().sum({1, 2, 3}).mean();
  return gan.critic(fake).mean() - real_score.mean() + (10 * penalty) + (5 * r1);
}

}  // namespace

int main(int argc, char** argv) {
  Gan gan;
  return port::run(argc, argv, gan, [&](const tg::NamedTensors& in, tg::Tape& tape) {
    return critic_loss(gan, in, tape);
  });
}
