#include "autograd/host_reads.h"

#include <algorithm>
#include <bit>

#include "autograd/recording.h"
#include "autograd/scoped_value.h"

namespace tapegrad {
namespace {

thread_local HostReads* listening = nullptr;

}  // namespace

HostReads::HostReads(const std::function<void()>& function, bool of_leaves)
    : outer_(listening), of_leaves_(of_leaves) {
  const ScopedValue scope(listening, this);
  function();
  std::erase_if(flags_, [](const Flag& flag) { return flag.now.expired(); });
  for (Flag& flag : flags_) {
    if (const auto now = flag.now.lock()) flag.then = *now;
  }
}

bool HostReads::are_current() const {
  return std::ranges::all_of(flags_, [](const Flag& flag) {
    const auto now = flag.now.lock();
    return !now || *now == flag.then;
  });
}

bool HostReads::cover(const HostReads& other) const {
  size_t found = 0;
  for (const uint64_t number : numbers_) {
    if (found < other.numbers_.size() && other.numbers_[found] == number) ++found;
  }
  return found == other.numbers_.size();
}

void HostReads::note(std::initializer_list<double> numbers) {
  for (HostReads* run = listening; run != nullptr; run = run->outer_) {
    for (const double number : numbers) run->numbers_.push_back(std::bit_cast<uint64_t>(number));
  }
}

void HostReads::note_mode(const std::shared_ptr<const bool>& training) {
  for (HostReads* run = listening; run != nullptr; run = run->outer_) {
    run->flags_.push_back({training});
  }
}

void HostReads::note_leaves(Inputs inputs) {
  for (HostReads* run = listening; run != nullptr; run = run->outer_) {
    for (const Tensor& input : inputs) {
      if (!run->of_leaves_ || !input.defined()) continue;
      run->flags_.push_back({std::shared_ptr<bool>(input.variable(), &input.variable()->is_leaf)});
    }
  }
}

}  // namespace tapegrad
