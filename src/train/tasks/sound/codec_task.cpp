#include "core/check.h"
#include "tapegrad/autograd/ops.h"
#include "tapegrad/nn/audio/audio_codec.h"
#include "tapegrad/nn/audio/losses.h"
#include "train/tasks/sound/spectra_task.h"

namespace tapegrad::train {
namespace {

/// What a task adds to its Base for a codec of this kind.
template <class Base, class Network>
class CodecTask : public Base {
 public:
  template <class Config, class... Rest>
  CodecTask(const TaskSetup& setup, AudioFolder folder, const Config& config, const Rest&... rest)
      : Base(setup, std::move(folder), config, rest...),
        network_(this->model().add("model", Network(config))) {
    network_.template apply<nn::Codebook>([&](nn::Codebook& each) { codebooks_.push_back(&each); });
  }

  std::vector<std::string> describe() const override {
    std::vector<std::string> lines = Base::describe();
    const TokenFormat format = network_.config().tokens();
    lines.push_back(
        text("tokens: {:.0f} bits a second for each channel, from {} codebooks (`bit_rate`)",
             format.bit_rate(), format.codebooks));
    return lines;
  }

  void after_step(Random& /*random*/) override {
    for (nn::Codebook* each : codebooks_) each->revive();
  }

  std::map<std::string, double> measure() override {
    std::map<std::string, double> figures = Base::measure();
    figures["bit_rate"] = network_.config().tokens().bit_rate();
    return figures;
  }

 protected:
  void count_codes(Loss& loss) const {
    if (!network_.training()) return;
    std::vector<Tensor> counts;
    counts.reserve(codebooks_.size());
    for (const nn::Codebook* each : codebooks_) counts.push_back(each->codes_in_use());
    loss.figures["codes_in_use"] = sum(stack(counts));
  }

  Network& network_;

 private:
  typename Base::Pass pass_through(const SavedModel& saved, Device device) const override {
    return [codec = AudioCodec(saved, device)](const Tensor& x) { return codec.reconstruct(x); };
  }

  std::vector<nn::Codebook*> codebooks_;
};

class SpectralCodecTask : public CodecTask<SpectraTask, nn::SpectralCodec> {
 public:
  using CodecTask::CodecTask;

 private:
  /// Each clip is at full scale, and a quiet channel or passage would come back too loud. So one
  /// sample in five is turned down, by up to 40 dB.
  Tensor waves_of(const Batch& batch, Random& random) const override {
    Tensor waves = CodecTask::waves_of(batch, random);
    if (!network_.training()) return waves;
    return waves * exp(-4.6 * relu((5 * rand({waves.size(0), 1}, random, waves.options())) - 4));
  }

  nn::Spectra predict(const Tensor& /*waves*/, const nn::Spectra& real, Random& random,
                      Loss& loss) override {
    const auto [spectra, commitment] = network_(real, random, precision());
    loss.figures["commitment_loss"] = commitment;
    // It grows as the encoder finds more to say, which would look like overfitting.
    if (network_.training()) loss.total = commitment;
    count_codes(loss);
    return spectra;
  }
};

class WaveCodecTask : public CodecTask<WaveTask, nn::Codec> {
 public:
  WaveCodecTask(const TaskSetup& setup, AudioFolder folder, const nn::CodecConfig& config)
      : CodecTask(setup, std::move(folder), config, WaveDefaults()),
        mel_loss_({.sample_rate = config.sample_rate, .sizes = config.stft_sizes}) {}

  // A shorter warm-up can saturate the last tanh for good.
  Recipe recipe() const override {
    return {.batch_size = 8, .lr = 1e-3, .warmup_steps = 200, .betas = {0.8, 0.99}, .graph = true};
  }

  Loss loss(const Batch& batch, Random& random) override {
    const nn::Quantized result = network_(batch.clips.to(precision()), random);
    const Tensor wave = l1_loss(result.output, batch.clips);
    const Tensor mel = mel_loss_(result.output, batch.clips);
    Loss loss = {
        .total = result.loss + weighted_sum(10, wave, 5, mel),
        .figures = {{"commitment_loss", result.loss}, {"wave_loss", wave}, {"mel_loss", mel}}};
    count_codes(loss);
    return loss;
  }

  void to(Device device) override {
    WaveTask::to(device);
    mel_loss_.to(device);
  }

 private:
  std::vector<int64_t> stft_sizes() const override { return network_.config().stft_sizes; }

  nn::MelLoss mel_loss_;
};

template <class Config>
Config codec_config(const TaskSetup& setup, const AudioFolder& folder) {
  auto config = wave_config<Config>(setup, folder);
  if (const auto wanted = setup.options.extra_or<int64_t>("bit_rate", 0); wanted != 0) {
    constexpr int64_t most = 64;
    TokenFormat format = config.tokens();
    config.codebooks = format.codebooks_within(wanted);
    if (!setup.base.empty()) {
      const TokenFormat base = Config::from_json(setup.base.at("model")).tokens();
      require(config.codebooks == base.codebooks,
              "`bit_rate` cannot change from the {:.0f} that the model was made for; to use fewer "
              "bits, give it when you encode",
              base.bit_rate());
    }
    format.codebooks = most;
    require(config.codebooks <= most, "`bit_rate` may be at most {:.0f} with this codec, but is {}",
            format.bit_rate(), wanted);
  }
  return config;
}

std::vector<Option> codec_options(TrainOptions& options) {
  return joined({wave_options(options),
                 {number_option<Json, int64_t>(
                     "bit_rate", options.extra["bit_rate"],
                     "The most bits a second for each channel (default: 4000 at 16 kHz)", 1)}});
}

std::unique_ptr<Task> make_codec_task(const TaskSetup& setup) {
  const AudioFolder folder(setup.options.data, {}, split_of(setup));
  if (chooses(setup, nn::CodecConfig().to_json(), nn::SpectralCodecConfig().to_json())) {
    return std::make_unique<WaveCodecTask>(setup, folder,
                                           codec_config<nn::CodecConfig>(setup, folder));
  }
  return std::make_unique<SpectralCodecTask>(setup, folder,
                                             codec_config<nn::SpectralCodecConfig>(setup, folder));
}

const bool has_codec_task = register_task(
    {.name = "codec", .options = codec_options, .make = make_codec_task, .starts_from_any = false});

}  // namespace
}  // namespace tapegrad::train
