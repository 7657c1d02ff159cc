#pragma once

#include <functional>
#include <memory>
#include <span>
#include <unordered_map>
#include <vector>

#include "core/memory_plan.h"
#include "core/watcher.h"

// A capture may not ask the system for memory. So the function is first rehearsed, to learn what it
// allocates and for how long, and is then captured in a single block that was laid out to fit.

namespace tapegrad {

/// Notes when each allocation of a run is made and when it is gone. Time counts allocations.
class Timeline {
 public:
  /// Ends the lifetimes of those that have gone.
  void advance();
  void add(const std::shared_ptr<Storage>& storage, int64_t bytes);

  int64_t now() const { return std::ssize(lifetimes_); }
  const std::vector<Lifetime>& lifetimes() const { return lifetimes_; }
  const auto& living() const { return living_; }

 private:
  std::vector<Lifetime> lifetimes_;
  std::vector<std::pair<size_t, std::weak_ptr<Storage>>> living_;
};

/// Runs `function` as usual, and returns the lifetimes of what it allocated on the GPU.
std::vector<Lifetime> rehearse(const std::function<void()>& function);

/// The kernels of one run of a function, with the memory and the random sources that they use.
class Capture final : private Watcher {
 public:
  /// Captures `function`, which must allocate as `rehearsed` says, and launches it once.
  Capture(const std::function<void()>& function, std::vector<Lifetime> rehearsed,
          std::span<Random* const> randoms);

  /// Whether a replay would do what the function would: no array or seed has been replaced.
  bool is_current() const;
  void replay();

 private:
  struct Used {
    std::weak_ptr<Storage> storage;
    std::shared_ptr<void> owner;
    uint64_t version = 0;
    bool written = false;
  };

  /// A source of draws, with where it stood before and after the captured run.
  struct Source {
    Random* random;
    Draw before;
    Draw after = {};
    bool drawn = false;
  };

  std::shared_ptr<Storage> allocate(int64_t bytes) override;
  void use(const std::shared_ptr<Storage>& storage) override;
  const Draw::Progress* progress(const Random& random) override;

  void run_and_launch(const std::function<void()>& function);
  void require_as_rehearsed(bool condition) const;
  void advance_randoms();

  std::vector<Lifetime> rehearsed_;
  MemoryPlan plan_;
  std::shared_ptr<Storage> arena_;
  Timeline timeline_;
  /// What the graph uses of the memory around it, and what it leaves behind there.
  std::unordered_map<const Storage*, Used> used_;
  std::vector<Source> sources_;
  /// One Draw::Progress for each source.
  std::shared_ptr<Storage> progress_;
  std::function<void()> launch_;
};

}  // namespace tapegrad
