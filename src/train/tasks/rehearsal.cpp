#include "train/tasks/rehearsal.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <cmath>

#include "core/arithmetic.h"
#include "core/check.h"
#include "data/image/small_sets.h"
#include "nn/diffusion/canvas.h"
#include "tapegrad/autograd/ops.h"

namespace tapegrad::train {
namespace {

/// The first `real` items are pictures, and the rest go through the samples.
class Rehearsed final : public Selection {
 public:
  Rehearsed(const std::shared_ptr<const Dataset>& pictures, std::vector<int64_t> indices,
            int64_t real, NamedTensors samples)
      : Selection(pictures, std::move(indices)), real_(real), samples_(std::move(samples)) {}

  void read(int64_t index, Random& random, std::span<float> item) const override {
    if (index < real_) return Selection::read(index, random, item);
    std::ranges::copy(row("images", index).to_vector<float>(), item.begin());
  }

  int64_t label(int64_t index) const override {
    return index < real_ ? Selection::label(index) : std::llround(row("labels", index).item());
  }

  NamedTensors extras(int64_t index, Random& random) const override {
    NamedTensors extras = Selection::extras(index, random);
    for (auto& [name, value] : extras) {
      if (index >= real_) value = samples_.contains(name) ? row(name, index) : zeros_like(value);
    }
    extras["rehearsed"] = full({}, index < real_ ? 0 : 1);
    return extras;
  }

 private:
  Tensor row(const std::string& name, int64_t index) const {
    return samples_[name][index % samples_[name].size(0)];
  }

  int64_t real_;
  NamedTensors samples_;
};

}  // namespace

Rehearsal::Rehearsal(const TaskSetup& setup, const PictureData& data, const DiffusionModel& model)
    : tag_count_(std::ssize(data.vocabulary.tags())) {
  // A model of pairs cannot be sampled without inputs of the old kind.
  if (!setup.options.lora || data.images->input_channels() > 0) return;
  const int64_t own_classes = std::ssize(data.images->classes());
  const int64_t all_classes = std::ssize(model.config().classes);
  if (setup.starts_a_run()) {
    const auto count = [&](const char* setting, const char* key) {
      return std::ssize(base_setting(setup, setting).get<std::vector<std::string>>(key, {}));
    };
    known_tags_ = count("tags", "tags");
    const bool brings_more = all_classes > count("pipeline", "classes") || tag_count_ > known_tags_;
    share_ = setup.options.extra_or("rehearse", brings_more ? 0.3 : 0);
  } else {
    const Json saved = base_setting(setup, "rehearsal");
    saved.read("share", share_);
    saved.read("known_tags", known_tags_);
    require(share_ >= 0 && share_ < 1 && known_tags_ >= 0 && known_tags_ <= tag_count_,
            R"(the run's setting "rehearsal" is damaged)");
  }

  for (int64_t i = own_classes; own_classes > 0 && i < all_classes; ++i) classes_.push_back(i);
  const Tensor used =
      data.vocabulary.marks(fmt::to_string(fmt::join(data.images->captions(), ",")));
  for (int64_t i = 0; i < known_tags_; ++i) {
    if (used.array().data<float>()[i] == 0) tags_.push_back(i);
  }
  if (classes_.empty() && tags_.empty()) share_ = 0;
  if (classes_.empty() && all_classes > 0) classes_ = {all_classes};
}

NamedTensors Rehearsal::requests(int64_t count) const {
  NamedTensors all;
  if (!classes_.empty()) all["labels"] = empty({count}, {int64});
  if (tag_count_ > 0) all["tags"] = zeros({count, tag_count_});
  Random random;
  for (int64_t i = 0; i < count; ++i) {
    if (!classes_.empty()) all["labels"].array().data<int64_t>()[i] = classes_[i % classes_.size()];
    if (tags_.empty()) continue;
    // One that the data lacks, and any other. The earlier a tag, the commoner it was.
    const Draw draw = random.next();
    const auto rank = [&](size_t among, uint64_t which) {
      const double skewed = std::pow(static_cast<double>(among + 1), draw.uniform(which));
      return std::min(static_cast<size_t>(skewed), among) - 1;
    };
    float* marks = all["tags"][i].array().data<float>();
    marks[tags_[rank(tags_.size(), 0)]] = 1;
    marks[rank(known_tags_, 1)] = 1;
  }
  return all;
}

std::shared_ptr<const Dataset> Rehearsal::mixed_into(const std::shared_ptr<const Dataset>& pictures,
                                                     SavedModel adapted, Device device) const {
  if (share_ == 0) return pictures;
  std::erase_if(adapted.weights,
                [](const auto& entry) { return entry.first.find("lora_") != std::string::npos; });
  const Pipeline source(adapted, device);
  const int64_t count =
      std::clamp<int64_t>(8 * (std::ssize(classes_) + std::ssize(tags_)), 32, 192);
  NamedTensors samples = requests(count);
  const Tensor made = source.sample({.count = count, .steps = 10, .inputs = samples});
  samples["images"] = Canvas(source.model(), {}).padded(made.clamp(-1, 1)).contiguous();

  // A few pictures are repeated, so that there is room for every sample.
  const int64_t real = round_up(std::max<int64_t>(10'000, pictures->size()), pictures->size());
  std::vector<int64_t> indices(std::llround(static_cast<double>(real) / (1 - share_)));
  for (int64_t i = 0; i < std::ssize(indices); ++i) indices[i] = i % pictures->size();
  return std::make_shared<Rehearsed>(pictures, indices, real, samples);
}

}  // namespace tapegrad::train
