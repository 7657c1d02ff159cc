#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "tapegrad/core/held.h"
#include "tapegrad/nn/diffusion/sampler.h"
#include "tapegrad/nn/saved_model.h"

namespace tapegrad {

namespace nn {
class UNet2d;
}

/// What sampling needs to know besides the network.
struct PipelineConfig {
  NoiseScheduleOptions schedule = {};
  /// How to sample, where SampleOptions do not say.
  SamplerOptions sampler = {};
  double guidance = 1;
  /// The size of a sample: the top left of the UNet's sample_size, or all of it if 0.
  int64_t height = 0;
  int64_t width = 0;
  /// The names of a conditional UNet's classes, by default their numbers. If the UNet has one class
  /// more, that one stands for "none" and allows guidance.
  std::vector<std::string> classes = {};
};

/// What is left unset follows the pipeline's config.
struct SampleOptions {
  int64_t count = 1;
  std::optional<int64_t> steps = {};
  std::optional<Sampler> sampler = {};
  /// One class for all samples. Without it, a conditional model cycles through its classes.
  std::string label = {};
  /// 1 is no guidance, and 0 ignores the class.
  std::optional<double> guidance = {};
  uint64_t seed = 0;
  /// Makes variations of this sample (channels, height, width), or of one for each result.
  Tensor from = {};
  /// How far they stray, from 0 to 1.
  double strength = 0.6;
  /// Unit normal noise (N, channels, height, width) to start from. It sets the count.
  Tensor noise = {};
  /// The number of the first sample. A sample depends on the seed and its number alone, so a long
  /// series can be made in several calls.
  int64_t first = 0;
  /// How many samples go through the model at once. 0 picks by their size.
  int64_t batch_size = 0;
  /// Called after each step of each batch. If it returns false, `sample` throws Cancelled.
  Progress progress = {};
};

/// A diffusion model with all that it takes to sample it. It never changes, so many threads may
/// sample at once. Copies share the network.
class Pipeline {
 public:
  /// Reads a run, its checkpoint, either kind of export, or a diffusers pipeline folder.
  static Pipeline load(const std::string& path, Device device = cpu);
  explicit Pipeline(const SavedModel& saved, Device device = cpu);
  /// Takes over a network that you have trained yourself. It must have a sample_size.
  explicit Pipeline(nn::UNet2d unet, const PipelineConfig& config = {});

  /// (count, channels, height, width) on the CPU, in about [-1, 1], as the sampler left them.
  Tensor sample(const SampleOptions& options = {}) const;

  /// The class that sample number `index` has when no label is given, or "" without classes.
  std::string label_of(int64_t index) const;
  /// (channels, height, width).
  Shape sample_shape() const;

  const nn::UNet2d& unet() const { return *unet_; }
  const PipelineConfig& config() const { return config_; }
  /// Those of the file that it came from, the task's own among them.
  const ModelSettings& settings() const { return settings_; }
  /// For exporting, as in `pipeline.saved().save_diffusers("folder")`.
  SavedModel saved() const;

 private:
  Tensor sample_batch(const SampleOptions& options, int64_t offset, int64_t count,
                      const Progress& progress) const;
  Denoiser denoiser(const SampleOptions& options, int64_t first, int64_t count) const;

  Held<std::shared_ptr<const nn::UNet2d>> unet_;
  PipelineConfig config_;
  NoiseSchedule schedule_;
  ModelSettings settings_;
  Device device_ = cpu;
};

}  // namespace tapegrad
