#include "tapegrad/data/loader.h"

#include <algorithm>
#include <deque>
#include <future>

#include "core/arithmetic.h"
#include "core/check.h"
#include "io/file.h"
#include "tapegrad/autograd/ops/shape.h"
#include "tapegrad/core/threads.h"

namespace tapegrad::train {
namespace {

// These keep the loader's draws apart from the noise that a run draws from the same seed.
constexpr uint64_t order_stream = 0x6F72646572ULL << 16U;
constexpr uint64_t item_stream = 0x6974656D73ULL << 16U;

constexpr int max_workers = 256;

/// Where `index` goes in a random permutation of [0, size), by the swap-or-not shuffle of Hoang,
/// Morris and Rogaway. It needs no table, so any step of any epoch costs the same.
int64_t shuffled(int64_t index, int64_t size, uint64_t seed, uint64_t epoch) {
  constexpr uint64_t rounds = 48;
  for (uint64_t round = 0; round < rounds; ++round) {
    const Draw draw{.seed = seed, .step = epoch, .number = round};
    const int64_t partner = (draw.below(size, size) + size - index) % size;
    if (draw.below(2, std::max(index, partner)) == 1) index = partner;
  }
  return index;
}

}  // namespace

// The entries that the members refer to must stay where they are.
Batch& Batch::operator=(const Batch& other) {
  if (this == &other) return *this;
  std::erase_if(*this, [&](const auto& entry) { return !other.contains(entry.first); });
  for (const auto& [name, tensor] : other) insert_or_assign(name, tensor);
  indices = other.indices;
  step = other.step;
  return *this;
}

Batch Batch::part(int64_t first, int64_t count) const {
  NamedTensors rows;
  for (const auto& [name, tensor] : *this) {
    if (tensor.defined()) rows[name] = tensor.narrow(0, first, count);
  }
  return {rows, {indices.begin() + first, indices.begin() + first + count}, step};
}

struct Loader::State {
  std::shared_ptr<const Dataset> dataset;
  LoaderOptions options;
  bool labelled = false;
  int64_t due = 0;
  // Last, so that the threads end before what they use does.
  std::deque<std::future<Batch>> ahead = {};

  int64_t steps_per_epoch() const { return ceil_div(dataset->size(), options.batch_size); }

  int64_t count_of(const BatchPart& part) const {
    const int64_t count = part.count.value_or(options.batch_size - part.first);
    require(part.first >= 0 && count >= 0 && count <= options.batch_size - part.first,
            "Loader: a batch of {} has no {} samples from sample {} on", options.batch_size, count,
            part.first);
    return count;
  }

  /// The samples of all epochs are numbered end to end. These are the first and the count of a
  /// part.
  std::pair<int64_t, int64_t> samples_of(int64_t step, const BatchPart& part) const {
    require(step >= 0 && step < (int64_t{1} << 61) / options.batch_size,
            "Loader: there is no step {}", step);
    if (options.shuffle) return {(step * options.batch_size) + part.first, count_of(part)};
    const int64_t size = dataset->size();
    const int64_t index = (step % steps_per_epoch() * options.batch_size) + part.first;
    return {(step / steps_per_epoch() * size) + index,
            std::clamp<int64_t>(size - index, 0, count_of(part))};
  }

  Batch make(int64_t step, const BatchPart& part) const {
    const auto [first, count] = samples_of(step, part);
    const int64_t size = dataset->size();
    Shape shape = dataset->item_shape();
    const int64_t length = shape.numel();
    shape.insert(0, count);
    const Array items = io::allocate("Loader: a batch", shape, float32);
    const Array labels = labelled ? Array::empty({count}, int64) : Array();
    std::vector<int64_t> indices;
    std::map<std::string, std::vector<Tensor>> extras;
    for (int64_t i = 0; i < count; ++i) {
      int64_t index = (first + i) % size;
      if (options.shuffle)
        index = shuffled(index, size, options.seed ^ order_stream, (first + i) / size);
      Random random(options.seed ^ item_stream);
      random.seek(first + i);
      for (Random same = random; const auto& [name, extra] : dataset->extras(index, same)) {
        extras[name].push_back(extra);
      }
      dataset->read(index, random, std::span(items.data<float>() + (i * length), length));
      if (labelled) labels.data<int64_t>()[i] = dataset->label(index);
      indices.push_back(index);
    }
    NamedTensors tensors = {{"images", Tensor(items)}};
    if (labelled) tensors["labels"] = Tensor(labels);
    for (const auto& [name, rows] : extras) {
      const auto fits = [&rows](const Tensor& x) { return x.shape() == rows[0].shape(); };
      require(std::ranges::count_if(rows, fits) == count && !tensors.contains(name),
              "Loader: the extra \"{}\" must have a name of its own, and one shape for all items",
              name);
      tensors[name] = stack(rows);
    }
    // On a worker, so that the upload overlaps with the step before.
    for (auto& [name, tensor] : tensors) tensor = tensor.to(options.device);
    return {tensors, indices, step};
  }

  void prefetch() {
    while (std::ssize(ahead) < options.workers) {
      ahead.push_back(std::async(std::launch::async, [this, step = due + std::ssize(ahead)] {
        set_num_threads(1);
        return make(step, options.part);
      }));
    }
  }

  Batch take() {
    prefetch();
    if (ahead.empty()) return make(due++, options.part);
    std::future<Batch> oldest = std::move(ahead.front());
    ahead.pop_front();
    ++due;
    oldest.wait();
    prefetch();
    return oldest.get();
  }
};

Loader::Loader(std::shared_ptr<const Dataset> dataset, const LoaderOptions& options) {
  require(dataset && dataset->size() > 0, "Loader: the data set has no items");
  require(options.batch_size >= 1 && options.batch_size <= int64_t{1} << 30,
          "Loader: batch_size must be 1 to 2^30, but is {}", options.batch_size);
  require(options.workers >= 0 && options.workers <= max_workers,
          "Loader: workers must be 0 to {}, but is {}", max_workers, options.workers);
  require(options.steps >= 0, "Loader: steps cannot be negative, but is {}", options.steps);
  const bool labelled = !dataset->classes().empty();
  state_ = std::make_unique<State>(
      State{.dataset = std::move(dataset), .options = options, .labelled = labelled});
  state_->count_of(options.part);
}

Loader::Loader(Loader&&) noexcept = default;
Loader& Loader::operator=(Loader&&) noexcept = default;
Loader::~Loader() = default;

const Dataset& Loader::dataset() const { return *state_->dataset; }
int64_t Loader::steps_per_epoch() const { return state_->steps_per_epoch(); }

Batch Loader::batch(int64_t step, const BatchPart& part) const { return state_->make(step, part); }

Batch Loader::next() { return state_->take(); }

void Loader::seek(int64_t step) {
  if (step == state_->due) return;
  state_->samples_of(step, {});
  state_->ahead.clear();
  state_->due = step;
}

Loader::Iterator Loader::begin() {
  return {*this, state_->options.steps > 0 ? state_->options.steps : steps_per_epoch()};
}

}  // namespace tapegrad::train
