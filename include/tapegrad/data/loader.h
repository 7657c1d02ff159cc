#pragma once

#include <concepts>
#include <cstdint>
#include <memory>
#include <optional>
#include <utility>
#include <vector>

#include "tapegrad/autograd/tensor.h"
#include "tapegrad/core/held.h"
#include "tapegrad/data/dataset.h"

namespace tapegrad::train {

/// Named tensors with a row for each item: "images", "labels", and the data set's extras,
/// as in `batch["caption"]`.
struct Batch : NamedTensors {
  Batch() = default;
  Batch(NamedTensors tensors, std::vector<int64_t> indices, int64_t step)
      : NamedTensors(std::move(tensors)), indices(std::move(indices)), step(step) {}
  Batch(const Batch& other) : Batch(other, other.indices, other.step) {}
  Batch& operator=(const Batch& other);
  ~Batch() = default;

  /// A name that is not there is an Error. Add one with insert_or_assign().
  const Tensor& operator[](const std::string& name) const { return NamedTensors::operator[](name); }
  /// Items [first, first + count) of it.
  Batch part(int64_t first, int64_t count) const;

  /// The items, as float32. Use the name that reads well.
  Tensor& images = StateDict::operator[]("images");
  Tensor& clips = images;
  /// int64, or undefined if the data set has no classes.
  Tensor& labels = StateDict::operator[]("labels");
  /// Which items these are.
  std::vector<int64_t> indices;
  /// Counted from 0.
  int64_t step = 0;
};

/// Some consecutive samples of a batch, such as one process's.
struct BatchPart {
  int64_t first = 0;
  /// By default, all from `first` on.
  std::optional<int64_t> count = {};
};

struct LoaderOptions {
  int64_t batch_size = 64;
  /// Shuffled epochs follow each other without a gap, so every batch is full, even if there are
  /// fewer items. Unshuffled, an epoch's last batch may be short, so each item comes exactly once.
  bool shuffle = true;
  uint64_t seed = 0;
  /// How many batches a `for` loop takes. 0 means an epoch's worth. The next loop goes on from
  /// there.
  int64_t steps = 0;
  /// What next() and loops return of each batch.
  BatchPart part = {};
  /// How many batches are prepared ahead, each on a thread of its own.
  int workers = 2;
  Device device = cpu;
};

/// Batches of a data set. Each is a pure function of the seed and its step, so resuming needs only
/// the step, and neither threads nor the split into parts change a value.
class Loader {
 public:
  explicit Loader(std::shared_ptr<const Dataset> dataset, const LoaderOptions& options = {});
  template <std::derived_from<Dataset> D>
  explicit Loader(D dataset, const LoaderOptions& options = {})
      : Loader(std::shared_ptr<const Dataset>(std::make_unique<const D>(std::move(dataset))),
               options) {}
  Loader(Loader&&) noexcept;
  Loader& operator=(Loader&&) noexcept;
  ~Loader();

  const Dataset& dataset() const;
  int64_t steps_per_epoch() const;

  /// Any step's batch, made on the calling thread.
  Batch batch(int64_t step, const BatchPart& part = {}) const;

  /// The batch of the step that is due, which has been prepared in the background. It never ends.
  Batch next();
  /// Makes `step` the one that is due.
  void seek(int64_t step);

  struct End {};
  class Iterator {
   public:
    Iterator(Loader& loader, int64_t steps)
        : loader_(&loader), left_(steps), batch_(loader.next()) {}
    const Batch& operator*() const { return batch_; }
    Iterator& operator++() {
      if (--left_ > 0) batch_ = loader_->next();
      return *this;
    }
    bool operator==(End /*end*/) const { return left_ <= 0; }

   private:
    Loader* loader_;
    int64_t left_;
    Batch batch_;
  };
  Iterator begin();
  static End end() { return {}; }

 private:
  struct State;
  Held<std::unique_ptr<State>> state_;
};

}  // namespace tapegrad::train
