#pragma once

#include <memory>
#include <optional>
#include <string>

#include "nn/diffusion/config.h"
#include "tapegrad/train/task.h"

namespace tapegrad::train {

/// What the options and the base model settle before the data is opened. Sizes of 0 are left to it.
struct Blueprint {
  /// The base's UNet, or else one that learns samples of this size in minutes, as --model changes
  /// it.
  nn::UNet2dConfig unet(int64_t sample_height, int64_t sample_width) const;

  std::optional<nn::UNet2dConfig> base = {};
  int64_t channels = 0;
  int64_t height = 0;
  int64_t width = 0;
  LabelOptions labels = {};
  /// The path and the text of --model.
  std::string model_file = {};
  std::string changes = "{}";
  /// Whether the width is the user's choice, and not just the base's.
  bool is_width_chosen = false;
};

Blueprint blueprint(const TaskSetup& setup);

/// The schedule and the sampler that suit an objective.
PipelineConfig new_pipeline(Objective objective, bool clip_sample);

struct DiffusionPlan {
  std::shared_ptr<const Dataset> data = {};
  /// Its channels, sample_size and classes are set to suit the data.
  nn::UNet2dConfig unet = {};
  /// (channels, height, width), without padding.
  Shape sample_shape = {};
  /// What a conditional model samples with by default.
  double guidance = 1;
  /// Whether the data lies within [-1, 1].
  bool clip_sample = true;
  /// The task's own.
  ModelSettings settings = {};
};

/// Teaches a UNet to denoise anything of the shape of an image. Pipeline samples the result.
class DiffusionTask : public Task {
 public:
  DiffusionTask(const TaskSetup& setup, const DiffusionPlan& plan);

  nn::Module& model() override { return unet_; }
  std::shared_ptr<const Dataset> data() const override { return data_; }
  ModelSettings settings() const override { return settings_; }
  Recipe recipe() const override;
  Loss loss(const Batch& batch, Random& random) override;
  void to(Device device) override;
  void start_from(const SavedModel& saved) override;

 protected:
  /// What is denoised, with its height and width padded to multiples of the UNet's size_multiple().
  virtual Tensor clean(const Batch& batch) const { return batch.images; }

 private:
  std::shared_ptr<const Dataset> data_;
  DiffusionSettings config_;
  ModelSettings settings_;
  NoiseSchedule schedule_;
  nn::UNet2d unet_;
  Dtype precision_;
  bool fine_tunes_;
};

}  // namespace tapegrad::train
