#pragma once

#include "tapegrad/nn/audio/spectra.h"
#include "train/tasks/sound/wave_task.h"

namespace tapegrad::train {

class SpectraCritic;

/// Teaches a network that gives Spectra. With `adversarial`, each step has a phase for a critic of
/// their loudness, which pushes the network from the blurred mean towards sharp detail.
class SpectraTask : public WaveTask {
 public:
  template <class Config>
  SpectraTask(const TaskSetup& setup, AudioFolder folder, const Config& config)
      : WaveTask(setup, std::move(folder), config, {.learns_fast = true}), hop_(config.hop() / 2) {
    set_up(setup.options);
  }

  Recipe recipe() const override;
  std::vector<std::string> describe() const override;
  Loss loss(const Batch& batch, Random& random) override;
  std::vector<Phase> phases() override;

 protected:
  /// What to learn from, as (N, samples).
  virtual Tensor waves_of(const Batch& batch, Random& /*random*/) const {
    return batch.clips.select(1, 0);
  }
  /// What the network makes of waves (N, samples), which have the spectra `real`. It may add to
  /// `loss`.
  virtual nn::Spectra predict(const Tensor& waves, const nn::Spectra& real, Random& random,
                              Loss& loss) = 0;

 private:
  void set_up(const TrainOptions& options);
  Loss critic_loss(const Batch& batch, Random& random);

  int64_t hop_;
  bool is_fine_tuning_ = false;
  SpectraCritic* critic_ = nullptr;
};

}  // namespace tapegrad::train
