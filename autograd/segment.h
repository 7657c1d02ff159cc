#pragma once

#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <utility>
#include <vector>

#include "autograd/graph/replay.h"
#include "autograd/host_reads.h"

namespace tapegrad {

/// One call of checkpoint(). Its first run counts what its ops save and notes what they read; its
/// rerun produces the saved arrays, in the same order.
class Segment : public std::enable_shared_from_this<Segment> {
 public:
  explicit Segment(std::function<Tensor()> function) : function_(std::move(function)) {}

  Tensor run();

  /// The array that was saved at `position`, with its version then. The first call reruns.
  std::pair<Array, uint64_t> take(size_t position);

  // These report to the segment that is running on this thread, if one is.

  /// Returns the segment that will supply `array` later, or null if the caller must keep it.
  static std::shared_ptr<Segment> defer(const Array& array, size_t& position);
  static void note_op(std::string_view op, std::span<const Tensor> results, Inputs inputs);

 private:
  void rerun();
  void require_read_before(const Tensor& input) const;

  std::function<Tensor()> function_;
  Replay replay_{"checkpoint"};
  std::optional<HostReads> host_reads_;
  /// How many tapes lived when this run began. One that the function starts saves as usual.
  size_t depth_ = 0;
  uint64_t lineage_ = 0;
  std::vector<Shape> shapes_;
  /// The versions at which the first run read each storage.
  std::map<std::weak_ptr<Storage>, std::vector<uint64_t>, std::owner_less<>> reads_;
  std::vector<std::pair<Array, uint64_t>> saved_;
};

}  // namespace tapegrad
