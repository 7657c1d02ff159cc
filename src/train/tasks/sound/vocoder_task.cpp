#include "core/check.h"
#include "nn/diffusion/config.h"
#include "tapegrad/autograd/ops/loss.h"
#include "tapegrad/autograd/ops/shape.h"
#include "tapegrad/nn/audio/vocoder.h"
#include "train/tasks/network_choice.h"
#include "train/tasks/sound/spectra_task.h"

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

auto vocoding(const SavedModel& saved, Device device, const VocodeOptions& options) {
  return [vocoder = Vocoder(saved, device), options](const Tensor& sound) {
    return vocoder.speak(vocoder.log_mel()(sound), options).narrow(1, 0, sound.size(1));
  };
}

/// What a task adds to its Base for a vocoder of this kind.
template <class Base, class Network>
class VocoderTask : public Base {
 public:
  template <class Config, class... Rest>
  VocoderTask(const TaskSetup& setup, AudioFolder folder, const Config& config, const Rest&... rest)
      : Base(setup, std::move(folder), config, rest...),
        network_(this->model().add("model", Network(config))),
        log_mel_(config.spectrogram()) {}

  std::vector<std::string> describe() const override {
    std::vector<std::string> lines = Base::describe();
    lines.push_back(described(log_mel_.options()));
    return lines;
  }

  void to(Device device) override {
    Base::to(device);
    log_mel_.to(device);
  }

 protected:
  nn::LogMelOptions mel_options() const override { return log_mel_.options(); }

  Network& network_;
  nn::LogMel log_mel_;
};

class SpectralVocoderTask : public VocoderTask<SpectraTask, nn::SpectralVocoder> {
 public:
  using VocoderTask::VocoderTask;

 private:
  nn::Spectra predict(const Tensor& waves, const nn::Spectra& /*real*/, Random& /*random*/,
                      Loss& /*loss*/) override {
    return network_(log_mel_(waves).to(precision()));
  }

  Pass pass_through(const SavedModel& saved, Device device) const override {
    return vocoding(saved, device, {});
  }
};

class DiffWaveTask : public VocoderTask<WaveTask, nn::DiffWave> {
 public:
  // It is slower than real time.
  DiffWaveTask(const TaskSetup& setup, AudioFolder folder, const nn::DiffWaveConfig& config)
      : VocoderTask(setup, std::move(folder), config, WaveDefaults{.measured_seconds = 2}),
        schedule_(choose_schedule(setup)) {}

  ModelSettings settings() const override {
    ModelSettings settings = WaveTask::settings();
    settings["scheduler"] = scheduler_json({.schedule = schedule_.options()});
    return settings;
  }

  Recipe recipe() const override { return {.batch_size = 4, .graph = true}; }

  Loss loss(const Batch& batch, Random& random) override {
    const auto [noisy, timesteps, target] = schedule_.corrupt(batch.clips, random);
    const Tensor mel = log_mel_(batch.clips.select(1, 0));
    return {.total = mse_loss(network_(noisy.to(precision()), timesteps, mel), target)};
  }

  void to(Device device) override {
    VocoderTask::to(device);
    schedule_.to(device);
  }

 private:
  /// Matching would hide how well it learns.
  Pass pass_through(const SavedModel& saved, Device device) const override {
    return vocoding(saved, device, {.matching = 0});
  }

  NoiseSchedule schedule_;
};

std::vector<Option> vocoder_options(TrainOptions& options) {
  return joined({wave_options(options), {objective_option(options)}});
}

std::unique_ptr<Task> make_vocoder_task(const TaskSetup& setup) {
  const AudioFolder folder(setup.options.data, {}, split_of(setup));
  const TrainOptions& options = setup.options;
  const bool is_diffwave =
      chooses(setup, nn::DiffWaveConfig().to_json(), nn::SpectralVocoderConfig().to_json());
  require(is_diffwave || !options.objective || (options.model.empty() && setup.base.empty()),
          "train vocoder: `objective` is for a DiffWave, and this model is none");
  if (is_diffwave || options.objective) {
    return std::make_unique<DiffWaveTask>(setup, folder,
                                          wave_config<nn::DiffWaveConfig>(setup, folder));
  }
  return std::make_unique<SpectralVocoderTask>(
      setup, folder, wave_config<nn::SpectralVocoderConfig>(setup, folder));
}

const bool has_vocoder_task = register_task({.name = "vocoder",
                                             .options = vocoder_options,
                                             .make = make_vocoder_task,
                                             .starts_from_any = false});

}  // namespace
}  // namespace tapegrad::train
