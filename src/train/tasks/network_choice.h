#pragma once

#include "tapegrad/train/diffusion_task.h"

// What the built-in diffusion tasks share: from their options to a model.
namespace tapegrad::train {

Option objective_option(TrainOptions& options);
/// Those that NetworkChoice reads.
std::vector<Option> diffusion_options(TrainOptions& options);

/// The schedule and the sampler that suit an objective.
PipelineConfig new_pipeline(Objective objective);

/// What the options and the base model settle before the data is opened. Sizes of 0 are left to it.
class NetworkChoice {
 public:
  explicit NetworkChoice(const TaskSetup& setup);

  /// Joins `parts` with a network for samples (channels, height, width) of these classes.
  DiffusionModel model(nn::Model parts, const Shape& shape, const std::vector<std::string>& classes,
                       double guidance) const;

  int64_t channels = 0;
  int64_t height = 0;
  int64_t width = 0;
  /// Whether the width is the user's choice, and not just the base's.
  bool is_width_chosen = false;
  LabelOptions labels;

 private:
  void take_model_file(const std::string& path);
  /// The base's network, or else a UNet that learns so many pixels in minutes, as the file changes
  /// it.
  Json network(int64_t pixels) const;

  const TaskSetup& setup_;
  std::optional<Json> base_network_;
  std::optional<PipelineConfig> base_pipeline_;
  Json changes_ = Json::object();
};

}  // namespace tapegrad::train
