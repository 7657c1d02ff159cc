#include "tapegrad/train/diffusion_task.h"

#include <algorithm>
#include <bit>

#include "core/check.h"
#include "io/file.h"
#include "tapegrad/autograd/ops.h"
#include "tapegrad/nn/diffusion/tags.h"
#include "tapegrad/nn/lora.h"

namespace tapegrad::train {
namespace {

/// A layer's weight with zeros for the inputs that it gains, if that is all that `shape` changes.
Tensor with_more_inputs(const Tensor& weight, Shape shape) {
  if (weight.dim() < 2 || shape.size() != weight.dim() || shape[1] <= weight.size(1)) return weight;
  shape[1] -= weight.size(1);
  if (shape[0] != weight.size(0)) return weight;
  return cat({weight.detach(), zeros(shape)}, 1);
}

}  // namespace

ModelSettings DiffusionTask::settings() const {
  ModelSettings settings = model_.settings();
  settings["task"] = options_.task;
  const std::string& pattern = options_.label_pattern;
  if (!pattern.empty()) settings["label_pattern"] = Json(pattern).dump();
  // A file of labels belongs to the training data alone, but a name holds for other data too.
  const std::string& labels = options_.array.labels;
  if (!labels.empty() && io::extension(labels) != ".npy") settings["labels"] = Json(labels).dump();
  if (data_->classes().empty() && !model_.config().classes.empty()) settings["unlabelled"] = "true";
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
  if (!options_.init.empty() && !options_.lora) recipe.lr /= 4;
  if (model_.config().autoguidance != 1) recipe.guide_step = 500;
  return recipe;
}

// Classes that the source knows keep their embedding, the others start as its "none", and new tags
// and inputs count for nothing, so that the model begins by doing what the source did.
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
  weights = model_.network().relabelled(weights, labels, std::ssize(known));
  const bool gains_input =
      model_.network().sizes().in_channels > source.network().sizes().in_channels &&
      model_.sample_shape()[0] == source.sample_shape()[0];
  for (const auto& [name, own] : model_.state_dict()) {
    const auto* owner = model_.components().at(nn::split_name(name).first);
    const bool grows =
        owner == &model_.network() ? gains_input : dynamic_cast<const nn::Tags*>(owner) != nullptr;
    if (grows && weights.contains(name))
      weights[name] = with_more_inputs(weights[name], own.shape());
  }
  Task::start_from({.weights = weights, .source = saved.source});
}

}  // namespace tapegrad::train
