#include <algorithm>

#include "core/check.h"
#include "nn/audio/streaming.h"
#include "tapegrad/autograd/ops.h"
#include "tapegrad/nn/audio/audio_codec.h"
#include "tapegrad/nn/audio/losses.h"
#include "train/tasks/clip_tasks.h"

namespace tapegrad::train {
namespace {

class CodecTask : public Task {
 public:
  CodecTask(const TaskSetup& setup, AudioFolder folder)
      : model_(wave_config<nn::CodecConfig>(setup, folder)),
        data_(wave_data(setup, std::move(folder), model_.config())),
        mel_loss_({.sample_rate = data_->sample_rate(), .sizes = model_.config().stft_sizes}),
        precision_(setup.options.precision) {}

  nn::Module& model() override { return model_; }
  std::shared_ptr<const Dataset> data() const override { return data_; }

  ModelSettings settings() const override {
    return {{"task", "codec"}, {"model", model_.config().to_json()}};
  }

  // A shorter warm-up can saturate the last tanh for good.
  Recipe recipe() const override {
    return {.batch_size = 8, .lr = 1e-3, .warmup_steps = 200, .betas = {0.8, 0.99}, .graph = true};
  }

  std::vector<std::string> describe() const override {
    return {text("tokens: {:.0f} bits a second for each channel", model_.config().bit_rate())};
  }

  Loss loss(const Batch& batch, Random& random) override {
    const nn::Quantized result = model_(batch.clips.to(precision_), random);
    const Tensor wave = l1_loss(result.output, batch.clips);
    const Tensor mel = mel_loss_(result.output, batch.clips);
    Loss loss = {
        .total = result.loss + weighted_sum(10, wave, 5, mel),
        .figures = {{"commitment_loss", result.loss}, {"wave_loss", wave}, {"mel_loss", mel}}};
    if (model_.training()) loss.figures["codes_in_use"] = model_.quantizers.codes_in_use();
    return loss;
  }

  void after_step(Random& /*random*/) override { model_.quantizers.revive(); }

  std::map<std::string, double> measure() override {
    const int64_t clips = data_->folder().files().size();
    double sum = 0;
    for (int64_t i = 0; i < clips; ++i) sum += spectral_error(i);
    return {{"spectral_error", sum / static_cast<double>(clips)},
            {"bit_rate", model_.config().bit_rate()}};
  }

  void to(Device device) override {
    model_.to(device);
    mel_loss_.to(device);
    device_ = device;
  }

  /// In the picture, each result lies below its source.
  void write_samples(const SavedModel& averaged, const std::string& stem,
                     Device device) const override {
    const AudioCodec codec(averaged, device);
    const Tensor sources = examples(*data_);
    const Tensor results = codec.network()(sources.to(device)).output.to(cpu);
    const nn::LogMel log_mel(nn::LogMelOptions::for_rate(data_->sample_rate()));
    write_clips(stem, results, data_->sample_rate(), log_mel(cat({sources, results}, 1)));
  }

 private:
  /// stft_loss of one whole clip, without the padding of its items. A long one is taken in blocks.
  double spectral_error(int64_t index) const {
    const nn::CodecConfig& config = model_.config();
    const std::string path = data_->folder().files().path(index);
    const ClipInfo& clip = data_->folder().clips()[index];
    const int rate = data_->sample_rate();
    const int64_t hop = config.hop();
    const int64_t length = std::max<int64_t>(clip.samples_at(rate), 1);
    const int64_t shortest = std::ranges::max(config.stft_sizes) / 2 + 1;
    ClipReader reader(path, clip, rate);
    double sum = 0;
    for (const FrameBlock& block :
         blocks(ceil_div(length, hop), hop, 2 * config.context_frames())) {
      const Tensor source =
          Tensor(reader.read(block.first * hop, block.count * hop)).to(device_).unsqueeze(1);
      const int64_t count = std::min(block.kept * hop, length - ((block.first + block.lead) * hop));
      const auto kept = [&](const Tensor& x) {
        return pad(x.narrow(2, block.lead * hop, count),
                   {0, std::max<int64_t>(shortest - count, 0)});
      };
      const Tensor error =
          nn::stft_loss(kept(model_(source).output), kept(source), config.stft_sizes);
      sum += error.item() * static_cast<double>(count);
    }
    return sum / static_cast<double>(length);
  }

  nn::Codec model_;
  std::shared_ptr<const AudioDataset> data_;
  nn::MelLoss mel_loss_;
  Dtype precision_;
  Device device_ = cpu;
};

const bool has_codec_task = register_task({.name = "codec",
                                           .options = wave_options,
                                           .make = make_wave_task<CodecTask>,
                                           .starts_from_any = false});

}  // namespace
}  // namespace tapegrad::train
