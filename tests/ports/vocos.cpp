// The generator of Vocos (Siuzdak 2023, section 3) with its mel loss, under the names of its state
// dict. The phase loss is that of Ai and Ling 2023, which does not mind whole turns.

#include <numbers>

#include "port.h"

namespace {

using tg::Tensor;

constexpr int64_t n_mels = 10;
constexpr int64_t width = 16;
constexpr int64_t layers = 2;
constexpr tg::StftOptions frames = {.n_fft = 64, .hop = 16};

struct Backbone : nn::Layer {
  nn::Conv1d& embed = add("embed", nn::Conv1d(n_mels, width, 7, {.padding = 3}));
  nn::LayerNorm& norm = add("norm", nn::LayerNorm(width, {.eps = 1e-6}));
  nn::Sequential& convnext = add("convnext", nn::Sequential());
  nn::LayerNorm& final_layer_norm = add("final_layer_norm", nn::LayerNorm(width, {.eps = 1e-6}));

  Backbone() {
    for (int64_t i = 0; i < layers; ++i) {
      convnext.push_back(nn::ConvNeXtBlock1d(
          width, {.intermediate_channels = 3 * width, .layer_scale = 1.0 / layers}));
    }
  }

  Tensor forward(const Tensor& mel) const override {
    const Tensor h = norm(embed(mel).transpose(1, 2)).transpose(1, 2);
    return final_layer_norm(convnext(h).transpose(1, 2));
  }
};

/// Gives a spectrum, with its real and imaginary parts in the last dimension.
struct Head : nn::Layer {
  nn::Linear& out = add("out", nn::Linear(width, frames.n_fft + 2));

  Tensor forward(const Tensor& h) const override {
    const tg::Pieces halves = out(h).transpose(1, 2).chunk(2, 1);
    const Tensor magnitude = halves[0].exp().clamp({}, 100);
    return tg::stack({magnitude * tg::cos(halves[1]), magnitude * tg::sin(halves[1])}, -1);
  }
};

struct Vocos : nn::Module {
  nn::MelSpectrogram& mel =
      add("mel", nn::MelSpectrogram({.sample_rate = 8000, .stft = frames, .n_mels = n_mels}));
  Backbone& backbone = add("backbone", Backbone());
  Head& head = add("head", Head());

  Tensor log_mel(const Tensor& audio) const { return mel(audio).clamp(1e-7).log(); }
};

Tensor phase(const Tensor& z) { return tg::atan2(z.select(-1, 1), z.select(-1, 0)); }

Tensor anti_wrapped(const Tensor& angle) {
  constexpr double turn = 2 * std::numbers::pi;
  return (angle - (turn * tg::round(angle / turn))).abs();
}

Tensor generator_loss(const Vocos& vocos, const Tensor& audio) {
  const Tensor spectrum = vocos.head(vocos.backbone(vocos.log_mel(audio)));
  const Tensor made = tg::istft(spectrum, frames);
  const Tensor mel_loss = tg::l1_loss(vocos.log_mel(made), vocos.log_mel(audio));

  const Tensor error = phase(spectrum) - phase(tg::stft(audio, frames));
  const Tensor group_delay = error.slice(1, 1) - error.slice(1, 0, -1);
  const Tensor frequency = error.slice(2, 1) - error.slice(2, 0, -1);
  return mel_loss + anti_wrapped(error).mean() + anti_wrapped(group_delay).mean() +
         anti_wrapped(frequency).mean();
}

}  // namespace

int main(int argc, char** argv) {
  Vocos vocos;
  return port::run(argc, argv, vocos, [&](const tg::NamedTensors& in, tg::Tape& /*tape*/) {
    return generator_loss(vocos, in["audio"]);
  });
}
