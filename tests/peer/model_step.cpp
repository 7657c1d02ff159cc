// Takes one training step's loss and gradients, for bench/peer/gradients.py to compare:
//
//     model_step FOLDER
//
// reads config.json, weights.safetensors and inputs.safetensors there, and writes
// result.safetensors: `loss`, each gradient as `grad.<name>`, and the state as `state.<name>`.

#include <iostream>

#include "tapegrad/autograd/files.h"
#include "tapegrad/autograd/ops.h"
#include "tapegrad/autograd/tape.h"
#include "tapegrad/core/error.h"
#include "tapegrad/io/json.h"
#include "tapegrad/nn/audio/losses.h"
#include "tapegrad/nn/layers.h"
#include "tapegrad/nn/models/codec.h"
#include "tapegrad/nn/models/diffwave.h"
#include "tapegrad/nn/models/dit.h"
#include "tapegrad/nn/models/spectral_codec.h"
#include "tapegrad/nn/models/spectral_vocoder.h"
#include "tapegrad/nn/models/unet2d.h"

namespace tapegrad {
namespace {

struct Case {
  void run(nn::Module& model, const std::function<Tensor()>& compute_loss) const {
    model.load_state_dict(load(folder + "/weights.safetensors"));
    Tape tape;
    const Tensor loss = compute_loss();
    tape.backward(loss);
    StateDict result = {{"loss", loss.detach()}};
    for (const auto& [name, tensor] : model.named_parameters())
      result["grad." + name] = tensor.grad();
    for (const auto& [name, tensor] : model.state_dict()) result["state." + name] = tensor;
    save(folder + "/result.safetensors", result);
  }

  /// It is undefined if the case has no such input.
  Tensor operator[](const std::string& name) const {
    return inputs.contains(name) ? inputs.at(name) : Tensor();
  }

  std::string folder;
  io::Json config = io::Json::read(folder + "/config.json");
  StateDict inputs = load(folder + "/inputs.safetensors");
};

template <class Network, class Config>
void denoiser(const Case& given) {
  Network model(Config::from_json(given.config.dump()));
  io::Json::parse(model.config().to_json(), "the config").write(given.folder + "/written.json");
  model.eval();  // The two libraries draw different dropout masks.
  given.run(model, [&] {
    return mse_loss(model(given["x"], given["timesteps"], given["labels"]), given["target"]);
  });
}

void diffwave(const Case& given) {
  nn::DiffWave model(nn::DiffWaveConfig::from_json(given.config.dump()));
  given.run(model, [&] {
    return mse_loss(model(given["x"], given["timesteps"], given["mel"]), given["target"]);
  });
}

void codec(const Case& given) {
  nn::Codec model(nn::CodecConfig::from_json(given.config.dump()));
  given.run(model, [&] {
    const Tensor x = given["x"];
    const nn::Quantized result = model(x);
    return result.loss + l1_loss(result.output, x) +
           nn::stft_loss(result.output, x, model.config().stft_sizes);
  });
}

Tensor spectra_loss(const nn::Spectra& made, const nn::Spectra& real) {
  return (1000 * nn::loudness_loss(made, real)) + (0.8 * nn::phase_loss(made, real));
}

void spectral_vocoder(const Case& given) {
  nn::SpectralVocoder model(nn::SpectralVocoderConfig::from_json(given.config.dump()));
  const nn::Spectra real = nn::Spectra::of(given["x"], model.config().hop() / 2);
  const nn::LogMel log_mel(model.config().spectrogram());
  given.run(model, [&] { return spectra_loss(model(log_mel(given["x"])), real); });
}

void spectral_codec(const Case& given) {
  nn::SpectralCodec model(nn::SpectralCodecConfig::from_json(given.config.dump()));
  const nn::Spectra real = nn::Spectra::of(given["x"], model.config().hop() / 2);
  model.eval();  // The two libraries draw different rates.
  given.run(model, [&] {
    const auto [made, commitment] = model(real);
    return commitment + spectra_loss(made, real);
  });
}

/// The layers that no model uses, in the order of `layers` in the script.
void layers(const Case& given) {
  nn::Sequential model(
      nn::Conv1d(3, 8, 4, {.padding = "same", .dilation = 3}), nn::BatchNorm1d(8), nn::GELU(),
      nn::Conv1d(8, 8, 5, {.padding = 2, .groups = 2, .padding_mode = PadMode::reflect}),
      nn::InstanceNorm1d(8, {.affine = true}), nn::ELU(),
      nn::weight_norm(nn::Conv1d(8, 6, 2, {.padding = "same", .padding_mode = PadMode::circular})),
      nn::spectral_norm(
          nn::ConvTranspose1d(6, 4, 5, {.stride = 2, .padding = 2, .output_padding = 1})),
      nn::AvgPool1d(2), nn::MultiheadAttention(12, 3), nn::LayerNorm({4, 12}), nn::Softplus(),
      nn::spectral_norm(nn::Linear(12, 5)), nn::RMSNorm(5));
  given.run(model, [&] { return mse_loss(model(given["x"]), given["target"]); });
}

const std::map<std::string, void (*)(const Case&)> models = {
    {"UNet2DModel", denoiser<nn::UNet2d, nn::UNet2dConfig>},
    {"DiTTransformer2DModel", denoiser<nn::DiT, nn::DiTConfig>},
    {"DiffWave", diffwave},
    {"Codec", codec},
    {"SpectralVocoder", spectral_vocoder},
    {"SpectralCodec", spectral_codec},
    {"Layers", layers},
};

}  // namespace
}  // namespace tapegrad

int main(int argc, char** argv) try {
  if (argc != 2) throw tapegrad::Error("usage: model_step FOLDER");
  const tapegrad::Case given{.folder = argv[1]};
  tapegrad::models.at(given.config.get<std::string>("_class_name"))(given);
} catch (const std::exception& error) {
  std::cerr << "error: " << error.what() << '\n';
  return 1;
}
