#pragma once

#include "tapegrad/nn/diffusion/pixels.h"
#include "train/tasks/network_choice.h"
#include "train/tasks/task_parts.h"

namespace tapegrad::train {

/// A run's pictures, read as its options and its base model say, and what follows from them.
struct PictureData {
  PictureData(const TaskSetup& setup, const NetworkChoice& choice);

  /// The model's space and its input, if it has them.
  nn::Model parts() const;
  /// The images, each with its caption's marks as the extra "tags", less those that it `drops`.
  std::shared_ptr<const Dataset> tagged(bool drops) const;

  std::shared_ptr<ImageDataset> images;
  std::optional<nn::PixelsConfig> pixels;
  nn::Vocabulary vocabulary;
  int64_t upscale = 1;
  /// Whether the pictures are their inputs made clean, and so take no diffusion.
  bool restores = false;
  /// The setting "reading": what a resume and an evaluation must do alike. It may be empty.
  Json reading = Json::object();
};

}  // namespace tapegrad::train
