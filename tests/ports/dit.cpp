// A diffusion transformer (Peebles and Xie 2023) as later ones have it: with rotary positions,
// normalised queries and keys, and cross-attention to a padded context. dit.py is its twin.

#include "port.h"

using tg::Tensor;

namespace {

constexpr int64_t channels = 3;
constexpr int64_t patch = 2;
constexpr int64_t width = 16;
constexpr int64_t heads = 2;
constexpr int64_t context_width = 12;

struct Block : nn::Module {
  nn::AdaLayerNormZero& ada = add("ada", nn::AdaLayerNormZero(width, width, {.branches = 3}));
  nn::MultiheadAttention& attention = add(
      "attention", nn::MultiheadAttention(
                       width, heads, {.qk_norm = true, .rotary = nn::RotaryOptions{.base = 100}}));
  nn::MultiheadAttention& cross =
      add("cross",
          nn::MultiheadAttention(width, heads, {.kdim = context_width, .vdim = context_width}));
  nn::Sequential& mlp =
      add("mlp", nn::Sequential(nn::Linear(width, 4 * width), nn::GELU(tg::GeluApproximation::tanh),
                                nn::Linear(4 * width, width)));

  Tensor operator()(Tensor x, const Tensor& condition, const Tensor& positions,
                    const Tensor& context, const Tensor& padding) const {
    const auto m = ada(condition);
    const Tensor h = m[0](x);
    x = x + (m[0].gate * attention(h, h, h, {.positions = positions}));
    x = x + (m[1].gate * cross(m[1](x), context, context, {.key_padding_mask = padding}));
    return x + (m[2].gate * mlp(m[2](x)));
  }
};

struct Model : nn::Module {
  nn::Conv2d& patchify = add("patchify", nn::Conv2d(channels, width, patch, {.stride = patch}));
  nn::Sequential& time =
      add("time", nn::Sequential(nn::Linear(16, width), nn::SiLU(), nn::Linear(width, width)));
  nn::Embedding& classes = add("classes", nn::Embedding(5, width));
  nn::ModuleList<Block>& blocks = add("blocks", nn::ModuleList<Block>());
  nn::AdaLayerNorm& norm = add("norm", nn::AdaLayerNorm(width, width));
  nn::Linear& head = add("head", nn::Linear(width, channels* patch* patch));

  Model() {
    for (int i = 0; i < 2; ++i) blocks.push_back(Block());
  }

  Tensor operator()(const Tensor& images, const Tensor& t, const Tensor& labels,
                    const Tensor& context, const Tensor& lengths) const {
    const int64_t rows = images.size(2) / patch;
    const int64_t columns = images.size(3) / patch;
    const Tensor positions = nn::grid_positions(rows, columns);
    const Tensor padding = tg::arange(context.size(1)) >= lengths.unsqueeze(1);
    const Tensor condition = time(tg::timestep_embedding(t, 16)) + classes(labels);
    Tensor x = patchify(images).flatten(2).transpose(1, 2);
    for (const Block& block : blocks) x = block(x, condition, positions, context, padding);
    x = head(norm(x, condition));
    return tg::pixel_shuffle(x.transpose(1, 2).unflatten(2, {rows, columns}), patch);
  }
};

}  // namespace

int main(int argc, char** argv) {
  Model model;
  return port::run(argc, argv, model, [&](const tg::NamedTensors& in, tg::Tape& /*tape*/) {
    return tg::mse_loss(model(in["images"], in["t"], in["labels"], in["context"], in["lengths"]),
                        in["noise"]);
  });
}
