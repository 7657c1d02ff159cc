#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "tapegrad/core/held.h"
#include "tapegrad/nn/diffusion/diffusion_model.h"

namespace tapegrad {

/// What is left unset follows the pipeline's config.
struct SampleOptions {
  int64_t count = 1;
  std::optional<int64_t> steps = {};
  std::optional<Sampler> sampler = {};
  /// One class for all samples. Without it, a conditional model cycles through its classes.
  std::string label = {};
  /// Tags to follow, as in "blue, box", and tags to steer away from.
  std::string prompt = {};
  std::string negative = {};
  /// 1 is no guidance, by the class, the tags or a guide, and 0 ignores the class and the tags.
  std::optional<double> guidance = {};
  uint64_t seed = 0;
  /// Makes variations of this sample (channels, height, width) in [-1, 1], or of one for each
  /// result.
  Tensor from = {};
  /// Draws `from` anew only where this (1, height, width) is above 0.5, and keeps the rest exactly.
  /// The two may have any size.
  Tensor mask = {};
  /// How far they stray, from 0 to 1: by default 0.6, or 1 with a mask.
  std::optional<double> strength = {};
  /// Another size than the model was trained on.
  int64_t height = 0;
  int64_t width = 0;
  /// Makes pictures whose opposite edges meet without a seam.
  bool tile = false;
  /// Unit normal noise (N, channels, height, width) to start from. It sets the count, and any
  /// further noise is picked from it.
  Tensor noise = {};
  /// The number of the first sample. A sample depends on the seed and its number alone, so a long
  /// series can be made in several calls.
  int64_t first = 0;
  /// How many samples go through the model at once. 0 picks by their size.
  int64_t batch_size = 0;
  /// Called after each step of each batch. If it returns false, `sample` throws Cancelled.
  Progress progress = {};
  /// What the model's conditioners take, each with one row for all samples or one for each.
  NamedTensors inputs = {};
  /// Gives samples as the sampler left them, even if the model's space is implicit.
  bool raw = false;
};

/// A diffusion model with all that it takes to sample it. It never changes, so many threads may
/// sample at once. Copies share the network.
class Pipeline {
 public:
  /// Reads a run, its checkpoint, either kind of export, or a diffusers pipeline folder.
  static Pipeline load(const std::string& path, Device device = cpu);
  explicit Pipeline(const SavedModel& saved, Device device = cpu);
  /// These take over what you have trained yourself. The network must have a sample_size.
  explicit Pipeline(DiffusionModel model);
  template <std::derived_from<nn::DenoisingNetwork> Network>
  explicit Pipeline(Network network, const PipelineConfig& config = {})
      : Pipeline(DiffusionModel(nn::model_of(std::move(network)), config)) {}

  /// (count, channels, height, width) on the CPU, in about [-1, 1].
  Tensor sample(const SampleOptions& options = {}) const;
  /// What a model of pairs makes of a picture (1 to 4 channels, height, width) in [-1, 1], of any
  /// size. The result is as sample()'s, but without a label it is of no class.
  Tensor apply(const Tensor& picture, SampleOptions options = {}) const;
  /// Takes samples out of the model's space, if it has one that `sample` does not leave by itself.
  Tensor decode(const Tensor& samples) const;

  /// The class that sample number `index` has when no label is given, or "" without classes.
  std::string label_of(int64_t index) const;

  /// (channels, height, width).
  Shape sample_shape() const { return model_->sample_shape(); }
  const DiffusionModel& model() const { return *model_; }
  const PipelineConfig& config() const { return model_->config(); }
  /// Those of the file that it came from, the task's own among them.
  const ModelSettings& settings() const { return settings_; }

  /// For exporting, as in `pipeline.saved().save_diffusers("folder")`.
  SavedModel saved() const;
  /// Writes the whole sampler as one graph, which gives what `sample` does with `raw`. Each of the
  /// options' inputs is an example of one more that it takes. docs/onnx.md has the rest.
  void save_onnx(const std::string& path, const SampleOptions& options = {}) const;

 private:
  ModelSettings settings_;
  Held<std::shared_ptr<const DiffusionModel>> model_;
};

}  // namespace tapegrad
