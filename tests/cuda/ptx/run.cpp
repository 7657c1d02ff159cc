#include <algorithm>
#include <bit>
#include <utility>

#include "core/check.h"
#include "cuda/ptx/machine.h"

namespace ptx {
namespace {

using tapegrad::require;

/// Threads of a warp that stand at the same instruction.
struct Group {
  int64_t next;
  uint32_t threads;
};

class RunningWarp {
 public:
  RunningWarp(Kernel& kernel, const Launch& launch, std::byte* shared, uint32_t block,
              uint32_t first)
      : kernel_(&kernel), warp_{&kernel, &launch, shared}, block_(block), first_(first) {
    const uint32_t count = std::min<uint32_t>(lanes, launch.threads - first);
    groups_ = {{0, ~0U >> (lanes - count)}};
  }

  /// Runs up to the next barrier. Returns whether there was one.
  bool advance(int64_t& instructions) {
    if (!groups_.empty() && warp_.registers.empty()) start();
    while (!groups_.empty()) {
      // The threads that are furthest behind go on, unless they are waiting for the others.
      std::ranges::sort(groups_, {}, &Group::next);
      merge();
      const auto free =
          std::ranges::find_if(groups_, [&](const Group& g) { return !must_wait(g); });
      require(free != groups_.end(), "only some of a warp's threads reach {}",
              kernel_->code[groups_[0].next].name);
      if (run_group(free - groups_.begin(), instructions)) return true;
    }
    if (!warp_.registers.empty()) kernel_->idle_files.push_back(std::exchange(warp_.registers, {}));
    return false;
  }

 private:
  void start() {
    if (kernel_->idle_files.empty()) {
      warp_.registers.resize(kernel_->initial_registers.size());
      for (size_t i = 0; const uint64_t value : kernel_->initial_registers)
        warp_.registers[i++].fill(value);
    } else {
      warp_.registers = std::move(kernel_->idle_files.back());
      kernel_->idle_files.pop_back();
    }
    warp_.frames.assign(lanes * kernel_->local_bytes, std::byte{0xFF});
    for (uint32_t lane = 0; lane < lanes; ++lane) {
      warp_.registers[thread_index][lane] = first_ + lane;
      warp_.registers[block_index][lane] = block_;
      warp_.registers[local_frame][lane] =
          reinterpret_cast<uintptr_t>(warp_.frames.data()) + (lane * kernel_->local_bytes);
    }
  }

  void merge() {
    for (size_t i = groups_.size() - 1; i > 0; --i) {
      if (groups_[i].next != groups_[i - 1].next) continue;
      groups_[i - 1].threads |= groups_[i].threads;
      groups_.erase(groups_.begin() + static_cast<int64_t>(i));
    }
  }

  bool must_wait(const Group& group) const {
    const Flow flow = kernel_->code.at(group.next).flow;
    return flow == Flow::whole_warp ? group.threads != ~0U
                                    : flow == Flow::barrier && groups_.size() > 1;
  }

  uint32_t guarded(const Instruction& instruction, uint32_t threads) const {
    if (instruction.guard < 0) return threads;
    uint32_t holds = 0;
    for (uint32_t lane = 0; lane < lanes; ++lane)
      holds |= (warp_.registers[instruction.guard][lane] & 1U) << lane;
    return threads & (instruction.is_negated ? ~holds : holds);
  }

  /// Until the group splits, ends, has to wait or meets the next. Returns whether it passed a
  /// barrier.
  bool run_group(size_t index, int64_t& instructions) {
    Group& group = groups_[index];
    const int64_t limit = index + 1 < groups_.size() ? groups_[index + 1].next : INT64_MAX;
    while (group.next < limit) {
      const Instruction& instruction = kernel_->code[group.next];
      if (instruction.flow != Flow::onward && must_wait(group)) break;
      instructions += std::popcount(group.threads);
      ++group.next;
      warp_.active = guarded(instruction, group.threads);
      if (instruction.flow == Flow::barrier) return true;
      if (warp_.active == 0) continue;
      if (instruction.action != nullptr) {
        instruction.action(warp_, instruction);
        continue;
      }
      if (instruction.flow == Flow::branch && groups_.size() == 1 &&
          warp_.active == group.threads) {
        group.next = instruction.offset;
        continue;
      }
      group.threads &= ~warp_.active;
      if (instruction.flow == Flow::branch) groups_.push_back({instruction.offset, warp_.active});
      std::erase_if(groups_, [](const Group& left) { return left.threads == 0; });
      break;
    }
    return false;
  }

  Kernel* kernel_;
  Warp warp_;
  uint32_t block_;
  uint32_t first_;
  std::vector<Group> groups_;
};

}  // namespace

void Warp::check(Space space, uint64_t address, size_t bytes, bool writes) {
  const auto fits = [&](const Region& region) {
    const bool is_reachable =
        space == Space::generic ? region.space != Space::shared : region.space == space;
    return is_reachable && region.holds(address, bytes);
  };
  const auto frames_at = reinterpret_cast<uintptr_t>(frames.data());
  Region found = {frames_at, frames_at + frames.size(), Space::local};
  if (const auto own = std::ranges::find_if(kernel->regions, fits); own != kernel->regions.end()) {
    require(!writes || own->space == Space::shared, "a thread writes to a constant");
    found = *own;
  } else if (!fits(found)) {
    found = launch->allocation(address);
  }
  require(fits(found), "a thread {} {} bytes at {:#x}, outside of {}", writes ? "writes" : "reads",
          bytes, address, space == Space::shared ? "the shared variables" : "any allocation");
  require(address % bytes == 0, "an access of {} bytes at {:#x} is misaligned", bytes, address);
  recent = {found.begin, found.end, space};
  recent_writes = writes;
}

int64_t run(Kernel& kernel, const Launch& launch) {
  for (size_t i = 0; i < kernel.parameters.size(); ++i)
    std::ranges::copy(launch.arguments.at(i), kernel.parameters[i].begin());
  const auto in_order = [&](uint32_t i, uint32_t count) {
    return launch.backwards ? count - 1 - i : i;
  };
  const uint32_t count = (launch.threads + lanes - 1) / lanes;
  int64_t instructions = 0;
  std::vector<std::byte> shared;
  std::vector<RunningWarp> warps;
  warps.reserve(count);
  for (uint32_t block = 0; block < launch.blocks; ++block) {
    shared.assign(kernel.shared_bytes, std::byte{0xFF});  // NaN in every type.
    warps.clear();
    for (uint32_t warp = 0; warp < count; ++warp) {
      warps.emplace_back(kernel, launch, shared.data(), in_order(block, launch.blocks),
                         lanes * in_order(warp, count));
    }
    for (bool goes_on = true; std::exchange(goes_on, false);) {
      for (RunningWarp& warp : warps) goes_on |= warp.advance(instructions);
    }
  }
  return instructions;
}

}  // namespace ptx
