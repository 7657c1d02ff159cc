#include "autograd/graph/capture.h"

#include <algorithm>
#include <exception>
#include <numeric>
#include <utility>

#include "autograd/scoped_value.h"
#include "core/backend.h"
#include "core/check.h"

namespace tapegrad {
namespace {

class Rehearsal final : public Watcher {
 public:
  std::shared_ptr<Storage> allocate(int64_t bytes) override {
    std::shared_ptr<Storage> storage = gpu_storage(bytes);
    timeline.add(storage, bytes);
    return storage;
  }
  void use(const std::shared_ptr<Storage>& /*storage*/) override {}
  const Draw::Progress* progress(const Random& /*random*/) override { return nullptr; }

  Timeline timeline;
};

/// Kernels that share memory cannot overlap or change places. So some slack is spent on two things:
/// the smallest allocations share with none, and the others are left alone for a while when freed.
MemoryPlan plan_arena(std::vector<Lifetime> lifetimes) {
  const int64_t count = std::ssize(lifetimes);
  const int64_t slack = std::max<int64_t>(most_in_use(lifetimes) / 8, 64 << 20);
  std::vector<int64_t> by_size(count);
  std::iota(by_size.begin(), by_size.end(), 0);
  std::ranges::sort(by_size, {}, [&](int64_t i) { return std::pair(lifetimes[i].bytes, i); });
  for (int64_t spent = 0; const int64_t i : by_size) {
    spent += lifetimes[i].bytes;
    if (spent <= slack) lifetimes[i].end = INT64_MAX;
  }
  // The bytes of the shared allocations before each time.
  std::vector<int64_t> made = {0};
  for (const Lifetime& lifetime : lifetimes) {
    made.push_back(made.back() + (lifetime.end == INT64_MAX ? 0 : lifetime.bytes));
  }
  for (Lifetime& lifetime : lifetimes) {
    // This includes what outlives the run, which the next replay must not use as scratch.
    if (lifetime.end == INT64_MAX) {
      lifetime.begin = 0;
    } else {
      lifetime.end = std::ranges::upper_bound(made, made[lifetime.end] + slack) - made.begin() - 1;
    }
  }
  return plan_memory(lifetimes);
}

void upload(std::span<const Draw::Progress> progress, const Storage& to) {
  const std::span bytes = std::as_bytes(progress);
  backend().upload(bytes.data(), to.data, std::ssize(bytes));
}

}  // namespace

void Timeline::advance() {
  std::erase_if(living_, [&](const auto& entry) {
    if (!entry.second.expired()) return false;
    lifetimes_[entry.first].end = now();
    return true;
  });
}

void Timeline::add(const std::shared_ptr<Storage>& storage, int64_t bytes) {
  advance();
  living_.emplace_back(lifetimes_.size(), storage);
  lifetimes_.push_back({.bytes = bytes, .begin = now()});
}

std::vector<Lifetime> rehearse(const std::function<void()>& function) {
  Rehearsal rehearsal;
  const ScopedValue<Watcher*> watching(watcher(), &rehearsal);
  function();
  rehearsal.timeline.advance();
  return rehearsal.timeline.lifetimes();
}

Capture::Capture(const std::function<void()>& function, std::vector<Lifetime> rehearsed,
                 std::span<Random* const> randoms)
    : rehearsed_(std::move(rehearsed)), plan_(plan_arena(rehearsed_)) {
  // The arena takes the place of what the earlier runs left in the cache.
  allocator(cuda).release_cached();
  arena_ = gpu_storage(plan_.bytes);
  for (Random* random : randoms) sources_.push_back({.random = random, .before = random->peek()});
  progress_ = gpu_storage(std::ssize(sources_) * int64_t{sizeof(Draw::Progress)});
  upload(std::vector<Draw::Progress>(sources_.size()), *progress_);

  run_and_launch(function);

  timeline_.advance();
  require_as_rehearsed(timeline_.now() == std::ssize(rehearsed_));
  for (auto& [address, used] : used_) {
    const std::shared_ptr<Storage> storage = used.storage.lock();
    used.written = storage && storage->version != used.version;
  }
  for (const auto& [number, storage] : timeline_.living()) {
    used_[storage.lock().get()] = {.storage = storage, .owner = {}, .written = true};
  }
  for (Source& source : sources_) source.after = source.random->peek();
}

void Capture::run_and_launch(const std::function<void()>& function) {
  std::exception_ptr failure;
  backend().begin_capture();
  try {
    const ScopedValue<Watcher*> watching(watcher(), this);
    function();
  } catch (...) {
    failure = std::current_exception();
  }
  // Also after an error, so that the GPU has done as much of the function as the host has.
  try {
    launch_ = backend().end_capture();
    launch_();
  } catch (const Error&) {
    if (!failure) throw;
  }
  if (failure) std::rethrow_exception(failure);
}

void Capture::require_as_rehearsed(bool condition) const {
  const auto overstays = [&](const auto& entry) {
    return rehearsed_[entry.first].end <= timeline_.now();
  };
  require(condition && std::ranges::none_of(timeline_.living(), overstays),
          "Graph: the function took another path than in its last call; it must do the same work "
          "whenever its inputs have the same shapes");
}

std::shared_ptr<Storage> Capture::allocate(int64_t bytes) {
  timeline_.advance();
  const int64_t number = timeline_.now();
  require_as_rehearsed(number < std::ssize(rehearsed_) && rehearsed_[number].bytes == bytes);
  auto storage = std::make_shared<Storage>(
      Storage{.data = arena_->data + plan_.offsets[number], .owner = arena_->owner});
  timeline_.add(storage, bytes);
  return storage;
}

void Capture::use(const std::shared_ptr<Storage>& storage) {
  if (storage->owner == arena_->owner) return;
  used_.try_emplace(storage.get(),
                    Used{.storage = storage, .owner = storage->owner, .version = storage->version});
}

const Draw::Progress* Capture::progress(const Random& random) {
  const auto source = std::ranges::find(sources_, &random, &Source::random);
  require(source != sources_.end(),
          "Graph: the function draws from a Random that is not in GraphOptions::randoms, so every "
          "replay would repeat its values");
  source->drawn = true;
  return reinterpret_cast<const Draw::Progress*>(progress_->data) + (source - sources_.begin());
}

bool Capture::is_current() const {
  const auto is_gone = [](const auto& entry) { return entry.second.storage.expired(); };
  const auto is_another = [](const Source& source) {
    const Draw& now = source.random->peek();
    return source.drawn &&
           (now.seed != source.before.seed || now.first_sample != source.before.first_sample);
  };
  return std::ranges::none_of(used_, is_gone) && std::ranges::none_of(sources_, is_another);
}

void Capture::advance_randoms() {
  if (std::ranges::none_of(sources_, &Source::drawn)) return;
  std::vector<Draw::Progress> all;
  for (const Source& source : sources_) {
    const Draw& now = source.random->peek();
    all.push_back(
        {.steps = now.step - source.before.step, .numbers = now.number - source.before.number});
    if (!source.drawn) continue;
    Draw next = source.after;
    next.step += all.back().steps;
    next.number += all.back().numbers;
    *source.random = Random(next);
  }
  upload(all, *progress_);
}

void Capture::replay() {
  advance_randoms();
  launch_();
  for (const auto& [address, used] : used_) {
    if (!used.written) continue;
    if (const std::shared_ptr<Storage> storage = used.storage.lock()) ++storage->version;
  }
}

}  // namespace tapegrad
