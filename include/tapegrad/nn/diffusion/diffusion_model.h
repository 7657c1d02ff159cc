#pragma once

#include "tapegrad/nn/diffusion/network.h"
#include "tapegrad/nn/diffusion/sampler.h"

namespace tapegrad {

class Canvas;
struct SampleOptions;

namespace nn {

/// Turns what is known about a sample, such as its class or its outline, into conditions.
class Conditioner : public Component {
 public:
  using Component::Component;

  /// `inputs` are a batch in training, and SampleOptions::inputs in sampling.
  virtual NamedTensors encode(const NamedTensors& inputs) const = 0;

  /// What stands for not knowing, in the shapes of `conditions`. If there is such a thing, one
  /// sample in ten is trained with it, which allows guidance.
  virtual NamedTensors blank(const NamedTensors& /*conditions*/) const { return {}; }

  /// The inputs that follow from the other options, for `count` samples from number `first` on.
  virtual NamedTensors inputs(const SampleOptions& /*options*/, int64_t /*first*/,
                              int64_t /*count*/) const {
    return {};
  }
  /// Whether inputs() follows SampleOptions::prompt.
  virtual bool takes_prompt() const { return false; }
};

/// Where a network works, such as on spectrograms. Without one, it works on the data as it is.
/// A DiffusionModel freezes it.
class Space : public Component {
 public:
  using Component::Component;

  virtual Tensor encode(const Tensor& items) const = 0;
  virtual Tensor decode(const Tensor& samples) const = 0;
  /// Whether Pipeline::sample goes into it and out of it by itself. It must then keep the shape.
  virtual bool is_implicit() const { return false; }
};

}  // namespace nn

/// What sampling and the loss need to know besides the network.
struct PipelineConfig {
  NoiseScheduleOptions schedule = {};
  /// How to sample, where SampleOptions do not say.
  SamplerOptions sampler = {};
  double guidance = 1;
  /// The size of a sample: the top left of the network's sample_size, or all of it if 0.
  int64_t height = 0;
  int64_t width = 0;
  /// The names of a conditional network's classes, by default their numbers. If the network has one
  /// class more, that one stands for "none" and allows guidance.
  std::vector<std::string> classes = {};
  /// Takes the place of `guidance` if the model has a guide.
  double autoguidance = 1;
  /// Training draws the noisiest levels this many times as often, and the cleanest as much less.
  double noise_shift = 1;
  /// Whether the loss divides each error by its level's spread, down to 0.3. That suits the
  /// objective `sample`, whose errors otherwise count for nothing at low noise.
  bool weighs_levels = false;
  /// Whether the network sees the condition "picture" in place of noisy data, and says what to add
  /// to it. That takes one step and invents nothing. The objective must be `sample`.
  bool restores = false;
};

/// The parts of a diffusion model, as training and sampling share them. The component "model" is
/// its network, and any others may be conditioners and a space. Its classes are a conditioner too.
/// A second network "autoguide" is a weaker version of the first, which guidance steers away from.
class DiffusionModel : public nn::Model {
 public:
  explicit DiffusionModel(nn::Model components, const PipelineConfig& config = {});
  explicit DiffusionModel(const SavedModel& saved);

  /// The mean squared error of the network's prediction for batch["images"] at random levels.
  /// batch["augmentation"], if there is one, is added to the condition "embedding". Where
  /// batch["rehearsed"] is 1, the target is what the model predicts without its adapters.
  Tensor loss(const NamedTensors& batch, Random& random, Dtype precision = float32) const;

  /// The guided network for `count` samples, from number `offset` of those that `options` ask for.
  /// This model must outlive it.
  Denoiser denoiser(const SampleOptions& options, int64_t offset, int64_t count) const;

  const nn::DenoisingNetwork& network() const { return *network_; }
  /// Null if there is none.
  const nn::Space* space() const { return space_; }
  const NoiseSchedule& schedule() const { return schedule_; }
  /// With the size and the classes filled in.
  const PipelineConfig& config() const { return config_; }
  Device device() const;
  void to(Device device);

  /// Of one sample, as in (channels, height, width), and the same as the network takes it.
  Shape sample_shape() const;
  Shape padded_shape() const;

  /// All but "task".
  ModelSettings settings() const;

 private:
  /// The conditions, and the blanks of those that have one.
  std::pair<NamedTensors, NamedTensors> conditions(const NamedTensors& inputs,
                                                   const Canvas& canvas) const;

  const nn::DenoisingNetwork* network_ = &get<nn::DenoisingNetwork>();
  const nn::DenoisingNetwork* guide_ = nullptr;
  const nn::Space* space_ = nullptr;
  std::vector<nn::Conditioner*> conditioners_ = all<nn::Conditioner>();
  std::unique_ptr<nn::Conditioner> classes_;
  PipelineConfig config_;
  NoiseSchedule schedule_;
};

}  // namespace tapegrad
