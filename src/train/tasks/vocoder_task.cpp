#include "nn/diffusion/config.h"
#include "tapegrad/autograd/ops/loss.h"
#include "tapegrad/autograd/ops/shape.h"
#include "tapegrad/nn/audio/vocoder.h"
#include "train/tasks/clip_tasks.h"
#include "train/tasks/network_choice.h"

namespace tapegrad::train {
namespace {

NoiseScheduleOptions choose_schedule(const TaskSetup& setup) {
  const std::optional<Objective>& objective = setup.options.objective;
  if (!setup.base.empty()) {
    const SavedModel base = {.settings = setup.base};
    NoiseScheduleOptions known =
        read_scheduler_json(base.setting("scheduler"), base.source).schedule;
    if (!objective || *objective == known.objective) return known;
  }
  return new_pipeline(objective.value_or(Objective::velocity)).schedule;
}

class VocoderTask : public Task {
 public:
  VocoderTask(const TaskSetup& setup, AudioFolder folder)
      : model_(wave_config<nn::DiffWaveConfig>(setup, folder)),
        data_(wave_data(setup, std::move(folder), model_.config())),
        log_mel_(model_.config().spectrogram()),
        schedule_(choose_schedule(setup)),
        precision_(setup.options.precision) {}

  nn::Module& model() override { return model_; }
  std::shared_ptr<const Dataset> data() const override { return data_; }

  ModelSettings settings() const override {
    return {{"task", "vocoder"},
            {"model", model_.config().to_json()},
            {"scheduler", scheduler_json({.schedule = schedule_.options()})}};
  }

  Recipe recipe() const override { return {.batch_size = 4, .graph = true}; }

  std::vector<std::string> describe() const override { return {described(log_mel_.options())}; }

  Loss loss(const Batch& batch, Random& random) override {
    const auto [noisy, timesteps, target] = schedule_.corrupt(batch.clips, random);
    const Tensor mel = log_mel_(batch.clips.select(1, 0));
    return {.total = mse_loss(model_(noisy.to(precision_), timesteps, mel), target)};
  }

  void to(Device device) override {
    model_.to(device);
    log_mel_.to(device);
    schedule_.to(device);
  }

  /// In the picture, each result lies below its source. Matching would hide how well it learns.
  void write_samples(const SavedModel& averaged, const std::string& stem,
                     Device device) const override {
    const Vocoder vocoder(averaged, device);
    const Tensor sources = vocoder.log_mel()(examples(*data_));
    const Tensor results = vocoder.speak(sources.select(1, 0), {.matching = 0}).unsqueeze(1);
    write_clips(stem, results, data_->sample_rate(), cat({sources, vocoder.log_mel()(results)}, 1));
  }

 private:
  nn::DiffWave model_;
  std::shared_ptr<const AudioDataset> data_;
  nn::LogMel log_mel_;
  NoiseSchedule schedule_;
  Dtype precision_;
};

std::vector<Option> vocoder_options(TrainOptions& options) {
  return joined({wave_options(options), {objective_option(options)}});
}

const bool has_vocoder_task = register_task({.name = "vocoder",
                                             .options = vocoder_options,
                                             .make = make_wave_task<VocoderTask>,
                                             .starts_from_any = false});

}  // namespace
}  // namespace tapegrad::train
