#pragma once

#include <unordered_map>
#include <vector>

#include "autograd/recording.h"

namespace tapegrad {

/// One walk of a tape from results back to the values that they depend on.
class BackwardPass final : private Gradients {
 public:
  /// To record is to collect gradients that can be differentiated in turn.
  enum class Goal : uint8_t { accumulate, collect, record };

  /// Plans the walk, and refuses one that could not finish. No `inputs` means every leaf.
  BackwardPass(Recording& tape, Inputs ys, const std::vector<Tensor>& inputs, Goal goal);

  /// Takes the gradient that flows into each y. An undefined one stands for the number 1.
  void run(Inputs gradients, bool retain);

  /// The gradient of one of the inputs, which is undefined if none has reached it.
  Tensor collected(const Tensor& input) const;
  /// The same for a user: zeros if there is none, and never a broadcast or another tensor's memory.
  Tensor own_gradient(const Tensor& input) const;

 private:
  struct Marks {
    bool is_target = false;
    bool leads_to_target = false;
    bool reached = false;
    Gap::Cause gap = Gap::Cause::none;
  };

  /// Where a node's marks are. All that come too early share one place, which leads nowhere.
  size_t place(size_t node) const { return node < first_node_ ? 0 : 1 + node - first_node_; }
  void mark_targets(const std::vector<Tensor>& inputs);
  void mark_gaps(const std::vector<Tensor>& inputs);
  void plan();
  /// Keeps other threads from the gradients of the leaves among the running closure's inputs.
  void lock_leaves();
  void seed(size_t node, const Tensor& gradient);
  void run_record(const Record& record);
  void run_closure(const Record& record);
  void look_for_nan();
  Array take_incoming(size_t node);
  /// Where the gradient of `node` gathers.
  Array& total(size_t node);
  bool is_leaf_total(size_t node) const;
  /// Takes away the gradient gathered so far if this pass may add into it.
  Array claim(size_t node);
  void deposit(size_t node, Array gradient);

  // In higher_order.cpp.

  /// Runs the same kernels as run_record, and records what they give.
  void run_and_record(const Record& record);
  void add_recorded(size_t node, const Tensor& gradient);
  /// What the record's tangent reads: as values of the tape if the pass records, or else plain.
  std::vector<Tensor> kept(const Record& record) const;
  /// The gradients of the inputs of a record that is a GradientOfOp, given those of its results.
  std::vector<Tensor> second_gradients(const Record& record, std::vector<Tensor> x, Inputs u) const;
  void pass_second_gradients(const Record& record);

  bool wanted(size_t input) const override;
  Gradient operator[](size_t input) override;
  Array accumulator(size_t input) override;
  void pass(size_t input, const Array& gradient) override;

  Recording& tape_;
  Goal goal_;
  /// The walk looks at nothing before these, so its cost does not grow with the rest of the tape.
  size_t first_record_;
  size_t first_node_;
  std::vector<size_t> starts_;
  std::vector<Marks> marks_;
  std::vector<size_t> plan_;
  std::unordered_map<size_t, Array> totals_;
  /// The totals of a pass that records.
  std::unordered_map<size_t, Tensor> recorded_;

  /// What the running closure has given for one input. It joins the total when the closure ends,
  /// so that an input that is used twice never shares a buffer.
  struct Contribution {
    Array buffer = {};
    Array passed = {};
  };
  /// A copy, because the tape may grow meanwhile.
  std::vector<size_t> inputs_;
  std::vector<Contribution> contributions_;
  std::vector<std::unique_lock<std::recursive_mutex>> locks_;
};

}  // namespace tapegrad
