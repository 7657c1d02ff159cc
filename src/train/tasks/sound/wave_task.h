#pragma once

#include <algorithm>
#include <memory>

#include "core/arithmetic.h"
#include "io/audio/audio.h"
#include "train/tasks/sound/clip_tasks.h"

// What vocoders and codecs share: they learn from mono waves, and give back what they hear.

namespace tapegrad::train {

std::vector<Option> wave_options(TrainOptions& options);

/// Whether the model is of the class of the config `other`, and not of the `usual` one: as the
/// model file names it, or else as the base is, or else if the file has a key that only `other`
/// has.
bool chooses(const TaskSetup& setup, const std::string& other, const std::string& usual);

/// The base's config or one that suits the data, then as the model file says, and then as the
/// options say.
template <class Config>
Config wave_config(const TaskSetup& setup, const AudioFolder& folder) {
  const TrainOptions& options = setup.options;
  const Json changes = options.model.empty() ? Json::object() : Json::read(options.model);
  const int64_t rate = changes.get<int64_t>("sample_rate", folder.sample_rate());
  const int64_t suited = std::clamp<int64_t>(options.sample_rate != 0 ? options.sample_rate : rate,
                                             1, io::max_sample_rate);
  Config config = setup.base.empty()
                      ? Config::for_rate(suited)
                      : Config::from_json(SavedModel{.settings = setup.base}.setting("model"));
  if (!options.model.empty()) config = config.with_json(changes.dump(), options.model);
  if (options.sample_rate != 0) config.sample_rate = options.sample_rate;
  if (const int64_t samples = samples_of(options, config.sample_rate); samples != 0) {
    config.segment_samples = round_up(samples, config.hop());
  }
  return config;
}

/// What a WaveTask does where its options are silent.
struct WaveDefaults {
  /// Whether it holds a part of the data out, and transposes little data.
  bool learns_fast = false;
  /// How much held-out sound goes through the model to be measured.
  double measured_seconds = INFINITY;
};

class WaveTask : public Task {
 public:
  template <class Config>
  WaveTask(const TaskSetup& setup, AudioFolder folder, const Config& config,
           const WaveDefaults& defaults)
      : WaveTask(setup, std::move(folder),
                 {.sample_rate = static_cast<int>(config.sample_rate),
                  .samples = config.segment_samples},
                 defaults) {}

  nn::Model& model() override { return model_; }
  std::shared_ptr<const Dataset> data() const override { return data_; }
  std::shared_ptr<const Dataset> held_out() const override { return held_out_; }
  ModelSettings settings() const override;
  std::vector<std::string> describe() const override;
  std::map<std::string, double> measure() override;
  std::string remark(const std::map<std::string, double>& figures) const override;
  void to(Device device) override;
  /// In the picture, each result lies below its source.
  void write_samples(const SavedModel& averaged, const std::string& stem,
                     Device device) const override;

 protected:
  /// Takes sound (channels, samples) through a trained model, to as many samples on the CPU.
  using Pass = std::function<Tensor(const Tensor& sound)>;
  virtual Pass pass_through(const SavedModel& saved, Device device) const = 0;
  /// What the untrained method works from.
  virtual nn::LogMelOptions mel_options() const { return nn::LogMelOptions::for_rate(rate()); }
  /// Those of `spectral_error`.
  virtual std::vector<int64_t> stft_sizes() const;

  int rate() const { return data_->sample_rate(); }
  Dtype precision() const { return precision_; }

 private:
  WaveTask(const TaskSetup& setup, AudioFolder folder, AudioDatasetOptions items,
           const WaveDefaults& defaults);

  /// Calls `hear` with the measured sound, in pieces of bounded length, and each piece's weight.
  void each_piece(const std::function<void(const Tensor& sound, double weight)>& hear) const;

  nn::Model model_;
  std::string task_;
  Dtype precision_;
  Device device_ = cpu;
  double held_share_ = 0;
  double semitones_ = 0;
  double measured_seconds_;
  std::vector<Excerpt> measured_;
  std::shared_ptr<const AudioDataset> data_;
  std::shared_ptr<const AudioDataset> held_out_;
  std::optional<double> untrained_snr_;
};

}  // namespace tapegrad::train
