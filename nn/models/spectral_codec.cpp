#include "tapegrad/nn/models/spectral_codec.h"

#include "kernels/checks.h"
#include "nn/models/audio_configs.h"
#include "tapegrad/autograd/ops.h"

namespace tapegrad::nn {
namespace {

/// The share of training samples whose rate is drawn at random.
constexpr double lowered_share = 0.1;

const bool has_spectral_codec =
    register_component<SpectralCodec, SpectralCodecConfig>(SpectralCodecConfig::class_name);

}  // namespace

SpectralCodec::SpectralCodec(const SpectralCodecConfig& config)
    : Component(Json::parse(config.to_json(), "SpectralCodec")),
      config_(checked(config)),
      encoder_(add("encoder", FrameNetwork(2 * (config.hop() + 1), config.latent_channels(),
                                           {config.width, config.encoder_blocks, 1}))),
      codebooks_(add("codebooks", ModuleList<Codebook>())),
      rates_(add("rates", Embedding(config.codebooks, config.latent_channels()))),
      decoder_(add("decoder", SpectraNetwork(config.latent_channels(), config.hop(),
                                             {config.width, config.blocks}))) {
  for (int64_t i = 0; i < config.codebooks; ++i) {
    codebooks_.push_back(Codebook({config.codebook_size, config.latent_channels()}));
  }
  rates_.weight.zero_();
  remember<SpectralCodec>(config);
}

Tensor SpectralCodec::latents(const Spectra& spectra, Dtype precision) const {
  require_not_moved();
  const kernels::Check check("SpectralCodec");
  check.floats("the levels", spectra.levels.array(), 3);
  const Shape shape = spectra.levels.shape();
  check.that(shape[1] % 2 == 0 && shape[2] == config_.hop() + 1,
             "the spectra must be (N, an even number, {}), but are {}", config_.hop() + 1, shape);
  const Tensor frames = spectra.loudness().reshape({shape[0], shape[1] / 2, 2 * shape[2]});
  // A fixed size, and one at which the optimiser moves the codes fast enough to keep up.
  return 0.5 * rms_norm(encoder_((8 * frames).to(precision)).to(frames.dtype()));
}

Spectra SpectralCodec::decoded(const Tensor& codes, const Tensor& last, Dtype precision) const {
  Spectra spectra = decoder_((2 * (codes + rates_(last).unsqueeze(1))).to(precision));
  // Levels lie around -7, and far apart.
  spectra.levels = (2 * spectra.levels) - 7;
  return spectra;
}

SpectralCodec::Result SpectralCodec::operator()(const Spectra& spectra, Random& random,
                                                Dtype precision) const {
  const Tensor z = latents(spectra, precision);
  const auto count = static_cast<double>(config_.codebooks);
  Tensor last = full({z.size(0)}, count - 1, z.options());
  if (training()) {
    last = minimum(floor(rand({z.size(0)}, random, z.options()) * (count / lowered_share)), last);
  }
  Tensor left = z.detach();
  Tensor total = zeros_like(left);
  std::vector<Tensor> errors;
  for (const Codebook& each : codebooks_) {
    const Tensor code = each.codebook(each.nearest(left, random));
    const Tensor is_used = (last >= static_cast<double>(errors.size())).to(z.dtype());
    total = total + (code.detach() * is_used.view({-1, 1, 1}));
    errors.push_back(mse_loss(code, left));
    left = left - code.detach();
  }
  return {decoded(total + (z - z.detach()), last.to(int64), precision),
          weighted_sum(0.4, sum(stack(errors)), 0.2, mse_loss(z, z.detach() - left))};
}

Tensor SpectralCodec::encode(const Tensor& wave) const {
  const kernels::Check check("SpectralCodec");
  check.floats("the wave", wave.array(), 3);
  check.that(wave.size(1) == 1 && wave.size(2) > 0 && wave.size(2) % config_.hop() == 0,
             "the wave must be (N, 1, a multiple of {}), but is {}", config_.hop(), wave.shape());
  Tensor left = latents(Spectra::of(wave.select(1, 0), config_.hop() / 2), wave.dtype());
  std::vector<Tensor> tokens;
  for (const Codebook& each : codebooks_) {
    left = left - each.codebook(tokens.emplace_back(each.nearest(left)));
  }
  return stack(tokens, 1);
}

Spectra SpectralCodec::decode(const Tensor& tokens) const {
  require(tokens.defined() && tokens.dim() == 3 && tokens.size(1) >= 1 &&
              tokens.size(1) <= config_.codebooks,
          "SpectralCodec::decode: the tokens must be (N, 1 to {}, frames), but are {}",
          config_.codebooks, tokens.array());
  Tensor total = codebooks_[0].codebook(tokens.select(1, 0));
  for (int64_t i = 1; i < tokens.size(1); ++i) total += codebooks_[i].codebook(tokens.select(1, i));
  const auto last = static_cast<double>(tokens.size(1) - 1);
  return decoded(total, full({tokens.size(0)}, last, tokens.options()), total.dtype());
}

}  // namespace tapegrad::nn
