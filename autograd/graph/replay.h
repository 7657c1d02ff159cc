#pragma once

#include <functional>
#include <string_view>
#include <vector>

#include "tapegrad/autograd/record.h"

namespace tapegrad {

/// Runs a function several times alike: each rerun gets the random draws of the first run, and
/// is_rerun() tells it to leave buffers alone.
class Replay {
 public:
  /// `owner` is what errors begin with.
  explicit Replay(std::string_view owner) : owner_(owner) {}

  Tensor run(const std::function<Tensor()>& function);
  bool has_run() const { return has_run_; }
  [[noreturn]] void diverged() const;

  /// What next_draw() and is_rerun() answer while this one runs.
  Draw draw(Random& random);
  bool is_rerun() const { return has_run_ || (outer_ != nullptr && outer_->is_rerun()); }

 private:
  std::string_view owner_;
  bool has_run_ = false;
  /// The one that was running when this run began.
  Replay* outer_ = nullptr;
  std::vector<Draw> draws_;
  size_t repeated_ = 0;
};

}  // namespace tapegrad
