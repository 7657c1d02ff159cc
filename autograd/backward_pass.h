#pragma once

#include <unordered_map>
#include <vector>

#include "autograd/recording.h"

namespace tapegrad {

/// One walk of a tape from a result back to the values that it depends on.
class BackwardPass final : private Gradients {
 public:
  enum class Goal : uint8_t { accumulate, collect };

  /// Plans the walk, and refuses one that could not finish. No `inputs` means every leaf.
  BackwardPass(Recording& tape, const Tensor& y, const std::vector<Tensor>& inputs, Goal goal);

  void run(const Tensor& gradient, bool retain);

  /// After a run that collects, the gradient of one of the inputs.
  Array collected(const Tensor& input) const;

 private:
  struct Marks {
    bool is_target = false;
    bool leads_to_target = false;
    bool reached = false;
    Gap::Cause gap = Gap::Cause::none;
  };

  void mark_targets(const std::vector<Tensor>& inputs);
  void mark_gaps(const std::vector<Tensor>& inputs);
  void plan();
  /// Keeps other threads from the gradients of the leaves among the running closure's inputs.
  void lock_leaves();
  void run_record(Record& record);
  void look_for_nan();
  Array take_incoming(size_t node);
  /// Where the gradient of `node` gathers.
  Array& total(size_t node);
  bool is_leaf_total(size_t node) const;
  /// Takes away the gradient gathered so far if this pass may add into it.
  Array claim(size_t node);
  void deposit(size_t node, Array gradient);

  bool wanted(size_t input) const override;
  Gradient operator[](size_t input) override;
  Array accumulator(size_t input) override;
  void pass(size_t input, const Array& gradient) override;

  Recording& tape_;
  Goal goal_;
  size_t start_;
  std::vector<Marks> marks_;
  std::vector<size_t> plan_;
  std::unordered_map<size_t, Array> totals_;

  /// What the running closure has given for one input. It joins the total when the closure ends,
  /// so that an input that is used twice never shares a buffer.
  struct Contribution {
    Array buffer = {};
    Array passed = {};
  };
  std::span<const size_t> inputs_;
  std::vector<Contribution> contributions_;
  std::vector<std::unique_lock<std::recursive_mutex>> locks_;
};

}  // namespace tapegrad
