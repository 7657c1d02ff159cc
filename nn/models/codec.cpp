#include "tapegrad/nn/models/codec.h"

#include <cmath>
#include <ranges>

#include "kernels/checks.h"
#include "nn/models/audio_configs.h"
#include "tapegrad/autograd/ops/arithmetic.h"
#include "tapegrad/nn/activations.h"

namespace tapegrad::nn {
namespace {

/// Starts a layer without bias and with filters of length `gain`.
template <class M>
M normed(M layer, double gain) {
  layer.parametrize(WeightNorm());
  layer.part("weight_g").fill_(gain);
  layer.bias.zero_();
  return layer;
}

class ResidualUnit : public Sequential {
 public:
  ResidualUnit(int64_t c, int64_t dilation)
      : Sequential(Snake(c),
                   normed(Conv1d(c, c, 7, {.padding = 3 * dilation, .dilation = dilation}), 1),
                   Snake(c), normed(Conv1d(c, c, 1), 0.3)) {
    remember<ResidualUnit>(c, dilation);
  }

  Tensor forward(const Tensor& x) const override { return x + Sequential::forward(x); }
};

void add_residual_units(Sequential& layers, int64_t c) {
  for (const int64_t dilation : {1, 3, 9}) layers.push_back(ResidualUnit(c, dilation));
}

Sequential make_encoder(const CodecConfig& config) {
  int64_t c = config.channels;
  Sequential layers(normed(Conv1d(1, c, 7, {.padding = 3}), 1));
  for (const int64_t s : config.strides) {
    add_residual_units(layers, c);
    layers.push_back(Snake(c));
    layers.push_back(normed(Conv1d(c, 2 * c, 2 * s, {.stride = s, .padding = (s + 1) / 2}), 1));
    c *= 2;
  }
  layers.push_back(Snake(c));
  layers.push_back(normed(Conv1d(c, config.latent_channels, 3, {.padding = 1}), 1));
  return layers;
}

Sequential make_decoder(const CodecConfig& config) {
  int64_t c = config.channels << config.strides.size();
  Sequential layers(normed(Conv1d(config.latent_channels, c, 7, {.padding = 3}), 1));
  for (const int64_t s : std::views::reverse(config.strides)) {
    const ConvTransposeLayerOptions options{
        .stride = s, .padding = (s + 1) / 2, .output_padding = s % 2};
    layers.push_back(Snake(c));
    // This gain keeps the variance, as each filter is spread over s phases of half the channels.
    layers.push_back(
        normed(ConvTranspose1d(c, c / 2, 2 * s, options), std::sqrt(static_cast<double>(s) / 2)));
    c /= 2;
    add_residual_units(layers, c);
  }
  layers.push_back(Snake(c));
  layers.push_back(normed(Conv1d(c, 1, 7, {.padding = 3}), 0.3));
  layers.push_back(Tanh());
  return layers;
}

const bool has_codec = register_component<Codec, CodecConfig>(CodecConfig::class_name);

}  // namespace

Codec::Codec(const CodecConfig& config)
    : Component(Json::parse(config.to_json(), "Codec")),
      encoder(add("encoder", make_encoder(checked(config)))),
      quantizers(add("quantizers", ResidualQuantizer(config.latent_channels, config.codebooks,
                                                     {config.codebook_size, config.codebook_dim}))),
      decoder(add("decoder", make_decoder(config))),
      config_(config) {
  remember<Codec>(config);
}

Quantized Codec::quantize(const Tensor& wave, Random& random) const {
  require_not_moved();
  const kernels::Check check("Codec");
  check.floats("the wave", wave.array(), 3);
  check.that(wave.size(1) == 1 && wave.size(2) > 0 && wave.size(2) % config_.hop() == 0,
             "the wave must be (N, 1, a multiple of {}), but is {}", config_.hop(), wave.shape());
  return quantizers(encoder(wave), random);
}

Quantized Codec::operator()(const Tensor& wave, Random& random) const {
  Quantized result = quantize(wave, random);
  result.output = decoder(result.output);
  return result;
}

Tensor Codec::encode(const Tensor& wave) const { return quantize(wave, default_random()).tokens; }

Tensor Codec::decode(const Tensor& tokens) const { return decoder(quantizers.decode(tokens)); }

}  // namespace tapegrad::nn
