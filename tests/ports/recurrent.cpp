// An encoder and a decoder with the global attention of Luong et al. 2015 (section 3.1, with the
// "general" score). An LSTM reads the source in both directions, and a GRU writes the target.

#include <cmath>

#include "port.h"

namespace {

using tg::Tensor;

constexpr int64_t words = 11;
constexpr int64_t width = 6;
constexpr int64_t hidden = 10;
constexpr int64_t layers = 2;
constexpr int64_t padding = 0;

struct Translator : nn::Module {
  nn::Embedding& embed = add("embed", nn::Embedding(words, width));
  nn::LSTM& encoder =
      add("encoder", nn::LSTM(width, hidden, {.num_layers = layers, .bidirectional = true}));
  nn::Linear& bridge = add("bridge", nn::Linear(hidden, hidden));
  nn::GRU& decoder = add("decoder", nn::GRU(width, hidden, {.num_layers = layers}));
  Tensor& w_a = add_parameter("w_a", tg::randn({hidden, 2 * hidden}) / hidden);
  nn::Linear& w_c = add("w_c", nn::Linear(3 * hidden, hidden, {.bias = false}));
  nn::Linear& w_s = add("w_s", nn::Linear(hidden, words, {.bias = false}));

  Tensor operator()(const Tensor& source, const Tensor& so_far) const {
    const auto [memory, last] = encoder(embed(source));
    const Tensor first = tg::tanh(bridge(last.h + last.c).unflatten(0, {layers, 2}).sum(1));
    const Tensor h = decoder(embed(so_far), first).output;

    const Tensor scores = tg::einsum("bti,ij,bsj->bts", {h, w_a, memory});
    const Tensor is_padding = (source == padding).unsqueeze(1);
    const Tensor alignment = tg::softmax(tg::masked_fill(scores, is_padding, -INFINITY), -1);
    const Tensor context = tg::einsum("bts,bsj->btj", {alignment, memory});
    return w_s(tg::tanh(w_c(tg::cat({context, h}, -1))));
  }
};

}  // namespace

int main(int argc, char** argv) {
  Translator translator;
  return port::run(argc, argv, translator, [&](const tg::NamedTensors& in, tg::Tape& /*tape*/) {
    const Tensor logits = translator(in["source"], in["target"].slice(1, 0, -1));
    return tg::cross_entropy(logits.transpose(1, 2), in["target"].slice(1, 1));
  });
}
