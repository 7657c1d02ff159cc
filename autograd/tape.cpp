#include "tapegrad/autograd/tape.h"

#include <algorithm>
#include <atomic>

#include "autograd/backward_pass.h"
#include "autograd/recording.h"
#include "core/check.h"

namespace tapegrad {

struct ThreadTapes {
  std::vector<Recording*> living;
  /// The NoGrads that found no tape to pause.
  int pauses = 0;
};

namespace {

/// Its tapes share it, since they may be destroyed after the thread has ended.
const std::shared_ptr<ThreadTapes>& this_thread() {
  thread_local const auto tapes = std::make_shared<ThreadTapes>();
  return tapes;
}

struct AllTapes {
  std::mutex mutex;
  std::vector<uint64_t> living;
  std::atomic<uint64_t> newest = 0;
};

constinit AllTapes all_tapes;

void require_own_thread(const char* op, const Recording& tape) {
  require(tape.thread == this_thread(),
          "{}: the tape belongs to another thread; give each thread a Tape of its own", op);
}

}  // namespace

const std::vector<Recording*>& living_tapes() { return this_thread()->living; }

Recording* find_tape(uint64_t id) {
  for (Recording* tape : living_tapes()) {
    if (tape->id == id) return tape;
  }
  return nullptr;
}

Recording* active_tape() {
  const std::vector<Recording*>& tapes = living_tapes();
  return tapes.empty() || tapes.back()->pauses > 0 ? nullptr : tapes.back();
}

bool is_paused() {
  const ThreadTapes& tapes = *this_thread();
  return (tapes.living.empty() ? tapes.pauses : tapes.living.back()->pauses) > 0;
}

uint64_t newest_tape() { return all_tapes.newest; }

bool is_living(uint64_t id) {
  if (id == 0) return false;
  if (find_tape(id) != nullptr) return true;
  const std::scoped_lock lock(all_tapes.mutex);
  return std::ranges::count(all_tapes.living, id) > 0;
}

size_t Recording::find(const Tensor& x) const {
  if (x.defined() && x.variable()->tape == id) return x.variable()->node;
  const auto found = sources.find(x.variable().get());
  return found == sources.end() ? no_node : found->second;
}

Gap Recording::gap(Gap::Cause cause) const { return {cause, first_witness, newest_tape()}; }

Tape::Tape() : recording_(std::make_unique<Recording>()) {
  Recording& self = *recording_;
  self.id = ++all_tapes.newest;
  self.first_witness = is_paused() ? self.id : new_gap(Gap::Cause::other_tape).first_tape;
  self.thread = this_thread();
  self.thread->living.push_back(&self);
  const std::scoped_lock lock(all_tapes.mutex);
  all_tapes.living.push_back(self.id);
}

Tape::~Tape() {
  std::erase(recording_->thread->living, recording_.get());
  const std::scoped_lock lock(all_tapes.mutex);
  std::erase(all_tapes.living, recording_->id);
}

int64_t Tape::size() const { return std::ssize(recording_->records); }

void Tape::backward(const Tensor& loss, const BackwardOptions& options) {
  require_own_thread("backward", *recording_);
  require(options.inputs.empty() || std::ranges::any_of(options.inputs, &Tensor::requires_grad),
          "backward: none of the {} inputs needs a gradient; call requires_grad_() on them",
          options.inputs.size());
  for (const Tensor& input : options.inputs) {
    require(!is_recorded(input),
            "backward: an input is the result of an op, which keeps no gradient; use Tape::grad");
  }
  BackwardPass(*recording_, {loss}, options.inputs, BackwardPass::Goal::accumulate)
      .run({options.gradient}, options.retain);
}

std::vector<Tensor> Tape::grad(const Tensor& y, const std::vector<Tensor>& inputs,
                               const GradOptions& options) {
  require_own_thread("grad", *recording_);
  require(!inputs.empty(), "grad: no inputs were given");
  for (const Tensor& input : inputs) {
    require(input.requires_grad(),
            "grad: input {} was not tracked; call requires_grad_() on it before using it",
            input.array());
  }
  require(!options.create_graph || active_tape() == recording_.get(),
          "grad: create_graph needs this tape to be recording, but it is paused by a NoGrad or by "
          "an inner tape");
  using enum BackwardPass::Goal;
  BackwardPass pass(*recording_, {y}, inputs, options.create_graph ? record : collect);
  pass.run({options.gradient}, options.retain);
  std::vector<Tensor> gradients;
  gradients.reserve(inputs.size());
  for (const Tensor& input : inputs) {
    gradients.push_back(pass.own_gradient(input));
    if (!options.create_graph)
      gradients.back().variable()->gap = recording_->gap(Gap::Cause::gradient);
  }
  return gradients;
}

NoGrad::NoGrad() {
  ThreadTapes& tapes = *this_thread();
  if (!tapes.living.empty()) tape_ = tapes.living.back()->id;
  ++(tapes.living.empty() ? tapes.pauses : tapes.living.back()->pauses);
}

NoGrad::~NoGrad() {
  if (tape_ == 0) --this_thread()->pauses;
  if (Recording* tape = find_tape(tape_)) --tape->pauses;
}

}  // namespace tapegrad
