#include "tapegrad/train/diffusion_task.h"

#include <algorithm>
#include <bit>

#include "core/check.h"
#include "io/file.h"
#include "tapegrad/nn/lora.h"

namespace tapegrad::train {

ModelSettings DiffusionTask::settings() const {
  ModelSettings settings = model_.settings();
  settings["task"] = options_.task;
  const std::string& pattern = options_.label_pattern;
  if (!pattern.empty()) settings["label_pattern"] = Json(pattern).dump();
  // A file of labels belongs to the training data alone, but a name holds for other data too.
  const std::string& labels = options_.array.labels;
  if (!labels.empty() && io::extension(labels) != ".npy") settings["labels"] = Json(labels).dump();
  return settings;
}

Recipe DiffusionTask::recipe() const {
  Recipe recipe;
  const Shape shape = model_.padded_shape();
  const auto pixels = static_cast<uint64_t>(shape.numel() / shape[0]);
  recipe.batch_size =
      static_cast<int64_t>(std::clamp<uint64_t>(std::bit_floor(65536 / pixels), 4, 64));
  // Adam moves each weight by about the rate, so a wider layer's output moves further.
  recipe.lr *= std::min(1.0, 32 / static_cast<double>(model_.network().width()));
  if (!options_.init.empty()) recipe.lr /= 4;
  if (model_.config().autoguidance != 1) recipe.guide_step = 500;
  return recipe;
}

// Classes that the source knows keep their embedding, and the others start as its "none", so that
// the model begins by doing what the source did.
void DiffusionTask::start_from(const SavedModel& saved) {
  DiffusionModel source(saved);
  nn::merge_lora(source);
  const std::vector<std::string>& known = source.config().classes;
  std::vector<int64_t> labels;
  for (const std::string& name : model_.config().classes) {
    labels.push_back(std::ranges::find(known, name) - known.begin());
  }
  labels.resize(model_.network().sizes().num_class_embeds, std::ssize(known));
  if (labels.empty() && !known.empty()) {
    warn(text("{} has classes, and without `conditional` this run drops them", saved.source));
  }
  if (source.space() != nullptr && model_.space() == nullptr) {
    warn(text("{} works in a space, which this run drops", saved.source));
  }
  StateDict weights = source.state_dict();
  for (const auto& entry : saved.weights) {
    if (!source.components().contains(nn::split_name(entry.first).first)) weights.insert(entry);
  }
  Task::start_from({.weights = model_.network().relabelled(weights, labels, std::ssize(known)),
                    .source = saved.source});
}

}  // namespace tapegrad::train
