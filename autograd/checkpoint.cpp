#include "tapegrad/autograd/checkpoint.h"

#include <algorithm>
#include <bit>

#include "autograd/recording.h"
#include "autograd/scoped_value.h"
#include "autograd/segment.h"
#include "core/check.h"
#include "tapegrad/autograd/tape.h"

namespace tapegrad {
namespace {

thread_local Segment* current = nullptr;

}  // namespace

Tensor Segment::run() {
  const ScopedValue running(current, this);
  depth_ = living_tapes().size();
  Tensor result;
  HostReads reads([&] { result = replay_.run(function_); }, /*of_leaves=*/false);
  const uint64_t lineage = result.defined() ? result.variable()->lineage : 0;
  if (!host_reads_) {
    host_reads_ = std::move(reads);
    lineage_ = lineage;
  } else if (!host_reads_->cover(reads) || lineage != lineage_) {
    replay_.diverged();
  }
  return result;
}

void Segment::rerun() {
  require(host_reads_ && host_reads_->are_current(),
          "checkpoint: a module that the function calls has changed its mode since it ran; call "
          "train() or eval() after the backward");
  saved_.clear();
  const Tape scratch;  // Ops decide what to save by whether they are recorded.
  run();
  const auto shape = [](const auto& entry) { return entry.first.shape(); };
  if (!std::ranges::equal(shapes_, saved_, {}, {}, shape)) replay_.diverged();
  function_ = nullptr;
}

std::pair<Array, uint64_t> Segment::take(size_t position) {
  require(replay_.has_run(), "checkpoint: a backward cannot start inside the function");
  if (function_) rerun();
  return saved_[position];
}

std::shared_ptr<Segment> Segment::defer(const Array& array, size_t& position) {
  if (current == nullptr || living_tapes().size() != current->depth_) return nullptr;
  if (current->replay_.has_run()) {
    current->saved_.emplace_back(array, array.version());
    return nullptr;
  }
  position = current->shapes_.size();
  current->shapes_.push_back(array.shape());
  return current->shared_from_this();
}

void Segment::note_op(std::string_view op, std::span<const Tensor> results, Inputs inputs) {
  if (current == nullptr) return;
  uint64_t lineage = std::hash<std::string_view>()(op);
  for (const Tensor& input : inputs) {
    if (!input.defined()) continue;
    lineage = (std::rotl(lineage, 29) * 0x9E3779B97F4A7C15U) + input.variable()->lineage;
    if (current->replay_.has_run()) {
      current->require_read_before(input);
    } else {
      current->reads_[input.array().storage()].push_back(input.array().version());
    }
  }
  for (const Tensor& result : results) result.variable()->lineage = lineage++;
}

void Segment::require_read_before(const Tensor& input) const {
  const auto found = reads_.find(input.array().storage());
  if (found == reads_.end()) {
    require(
        input.variable()->made_in_rerun,
        "checkpoint: the rerun reads a tensor {} that the first run did not, as when a variable "
        "that the function captures by reference has been assigned since; pass it as an "
        "argument, as in h = checkpoint(f, h)",
        input.array());
  } else {
    require(
        std::ranges::count(found->second, input.array().version()) > 0,
        "checkpoint: a tensor {} that the function reads has been written since it ran; run the "
        "backward before an optimiser step or an in-place write",
        input.array());
  }
}

Tensor checkpoint(std::function<Tensor()> function) {
  require(function, "checkpoint: the function is empty");
  // An inner checkpoint is simply a part of the outer one.
  if (active_tape() == nullptr || current != nullptr) return function();
  return std::make_shared<Segment>(std::move(function))->run();
}

}  // namespace tapegrad
