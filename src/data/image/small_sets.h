#pragma once

#include <memory>
#include <numeric>

#include "tapegrad/data/dataset.h"

// What helps where there are so few pictures that a model could learn them by heart.
namespace tapegrad::train {

/// Items [first, first + count) as one tensor, or every `stride`th from `first` on.
Tensor read_items(const Dataset& data, int64_t first, int64_t count, int64_t stride = 1);

/// Pictures (N, channels, ...) as they look: those with alpha over grey, and without that channel.
Tensor over_grey(const Tensor& pictures);

/// Up to `count` pictures, in order, none of which has a near-duplicate among the others. They take
/// at most a third of any class.
std::vector<int64_t> choose_held_out(const Dataset& pictures, int64_t count);

/// Some items of another data set, which may repeat.
class Selection : public Dataset {
 public:
  Selection(std::shared_ptr<const Dataset> all, std::vector<int64_t> indices)
      : all_(std::move(all)), indices_(std::move(indices)) {}
  /// All of them.
  explicit Selection(std::shared_ptr<const Dataset> all)
      : all_(std::move(all)), indices_(all_->size()) {
    std::iota(indices_.begin(), indices_.end(), 0);
  }

  int64_t size() const override { return std::ssize(indices_); }
  Shape item_shape() const override { return all_->item_shape(); }
  void read(int64_t index, Random& random, std::span<float> item) const override {
    all_->read(indices_.at(index), random, item);
  }
  NamedTensors extras(int64_t index, Random& random) const override {
    return all_->extras(indices_.at(index), random);
  }
  std::vector<std::string> classes() const override { return all_->classes(); }
  int64_t label(int64_t index) const override { return all_->label(indices_.at(index)); }
  std::vector<std::string> describe() const override { return all_->describe(); }
  std::string fingerprint() const override { return all_->fingerprint(); }
  int64_t skipped() const override { return all_->skipped(); }
  std::optional<uint64_t> content_hash(int64_t index) const override {
    return all_->content_hash(indices_.at(index));
  }
  std::string origin(int64_t index) const override { return all_->origin(indices_.at(index)); }

 private:
  std::shared_ptr<const Dataset> all_;
  std::vector<int64_t> indices_;
};

/// Mirrors, moves and recolours a share of the pictures, and tells the network how, in the extra
/// "augmentation" of `width` numbers. That is 0 for an untouched picture, as it is in sampling, so
/// nothing of this shows in samples (Karras et al. 2022). No pixel is ever blended, and an input
/// changes as its picture does.
class Augmented final : public Selection {
 public:
  Augmented(const Selection& pictures, double share, int64_t width)
      : Selection(pictures), share_(share), width_(width) {}

  void read(int64_t index, Random& random, std::span<float> item) const override;
  NamedTensors extras(int64_t index, Random& random) const override;

 private:
  double share_;
  int64_t width_;
};

}  // namespace tapegrad::train
