#include "autograd/graph/replay.h"

#include "autograd/scoped_value.h"
#include "core/check.h"

namespace tapegrad {
namespace {

thread_local Replay* running_replay = nullptr;

}  // namespace

Tensor Replay::run(const std::function<Tensor()>& function) {
  outer_ = running_replay;
  repeated_ = 0;
  const ScopedValue running(running_replay, this);
  Tensor result = function();
  if (has_run_ && repeated_ != draws_.size()) diverged();
  has_run_ = true;
  return result;
}

void Replay::diverged() const {
  fail(
      "{}: the function took another path when it was rerun; it must depend only on its tensors "
      "and its random draws, and hooks must stay as they were",
      owner_);
}

Draw Replay::draw(Random& random) {
  if (!has_run_) return draws_.emplace_back(outer_ ? outer_->draw(random) : random.next());
  if (repeated_ == draws_.size()) diverged();
  return draws_[repeated_++];
}

Draw next_draw(Random& random) {
  return running_replay ? running_replay->draw(random) : random.next();
}
bool is_rerun() { return running_replay != nullptr && running_replay->is_rerun(); }

}  // namespace tapegrad
