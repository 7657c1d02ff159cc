#pragma once

#include "tapegrad/nn/diffusion/tags.h"
#include "tapegrad/nn/models/unet2d.h"
#include "tapegrad/train/diffusion_task.h"

// What the built-in diffusion tasks share: from their options to a model.
namespace tapegrad::train {

Option objective_option(TrainOptions& options);
/// Those that NetworkChoice reads.
std::vector<Option> diffusion_options(TrainOptions& options);

/// The schedule and the sampler that suit an objective.
PipelineConfig new_pipeline(Objective objective);

/// A UNet for so many pixels, whose first levels have these widths.
nn::UNet2dConfig default_unet(int64_t pixels, const std::array<int64_t, 3>& widths = {32, 64, 64});

/// A task's choices for what neither the options nor the base model settle.
struct ModelDefaults {
  /// Of a conditional model.
  double guidance = 1;
  /// Unset, it is default_unet() for the sample's pixels.
  std::optional<nn::UNet2dConfig> unet = {};
  /// Above 1, the UNet is folded.
  int64_t patch = 1;
  Objective objective = Objective::velocity;
  Sampler sampler = Sampler::dpmpp_2m;
  std::optional<int64_t> steps = {};
  double noise_shift = 1;
  double autoguidance = 1;
  /// Those of a picture that the network is given.
  int64_t input_channels = 0;
  bool restores = false;
  nn::Vocabulary vocabulary = nn::Vocabulary();
};

/// What the options and the base model settle before the data is opened. Sizes of 0 are left to it.
class NetworkChoice {
 public:
  explicit NetworkChoice(const TaskSetup& setup);

  /// Joins `parts` with a network for samples (channels, height, width) of these classes.
  DiffusionModel model(nn::Model parts, const Shape& shape, const std::vector<std::string>& classes,
                       const ModelDefaults& defaults) const;

  int64_t channels = 0;
  int64_t height = 0;
  int64_t width = 0;
  /// Whether the width is the user's choice, and not just the base's.
  bool is_width_chosen = false;
  LabelOptions labels;

 private:
  void take_model_file(const std::string& path);
  /// The base's network, or else `unet`, as the file changes it.
  Json network(const nn::UNet2dConfig& unet) const;

  const TaskSetup& setup_;
  std::optional<Json> base_network_;
  std::optional<PipelineConfig> base_pipeline_;
  Json changes_ = Json::object();
};

}  // namespace tapegrad::train
