#pragma once

#include <deque>
#include <mutex>
#include <string>
#include <unordered_map>
#include <variant>
#include <vector>

#include "autograd/gap.h"
#include "tapegrad/autograd/record.h"

namespace tapegrad {

/// What the copies of a Tensor share. A result names its tape by number, and so holds no graph.
struct Variable {
  explicit Variable(Array&& values)
      : array(std::move(values)), is_borrowed(array.storage().use_count() > 1) {}

  Array array;
  bool is_leaf = false;
  uint64_t tape = 0;
  size_t node = 0;
  Gap gap;
  /// For a view, the tensor that is no view itself.
  std::shared_ptr<Variable> base;
  /// For the result of detach(), the tensor that first held the storage, and so is still shared.
  std::shared_ptr<Variable> lender;
  /// Whether the storage had another holder when this was made, as that of a gradient has.
  bool is_borrowed;
  Array grad;
  /// Guards `grad`, into which the tapes of several threads may add.
  std::recursive_mutex grad_mutex;
  std::string name;
  /// Lets checkpoint() tell what its rerun has made from what it finds outside.
  bool made_in_rerun = is_rerun();
  /// Inside checkpoint(), a hash of the ops that led to it, which the rerun must match.
  uint64_t lineage = 0;
  /// Whether an optimiser has taken it.
  bool is_optimized = false;
};

/// What x is a view of, or else x.
inline const std::shared_ptr<Variable>& base_of(const Tensor& x) {
  return x.variable()->base ? x.variable()->base : x.variable();
}

inline constexpr size_t no_node = SIZE_MAX;

/// A value that a gradient can flow into.
struct Node {
  Layout layout;
  /// Set for a value that came from outside: a leaf, or the result of an outer tape.
  std::shared_ptr<Variable> source = {};
};

/// The backward of a record that is itself another op's gradient. Its inputs are what that op's
/// tangent reads and then that op's dy, and it has a result for each input of that op.
struct GradientOfOp {
  /// For each input of that op, the result that holds its gradient. One used twice has only one.
  std::vector<size_t> result_of = {};
  /// Of that op's results.
  std::vector<Layout> layouts = {};
};

/// One op. Its inputs are a stretch of Recording::edges, and its results a stretch of the nodes.
struct Record {
  std::string op = {};
  /// The path of the module that ran it, if one did.
  std::string module = {};
  size_t first_edge = 0;
  size_t input_count = 0;
  size_t first_result = 0;
  size_t result_count = 0;
  std::variant<std::monostate, Backward, BackwardOfSeveral, GradientOfOp> backward = {};
  /// With a GradientOfOp, the rule is that op's.
  Tangent tangent = {};
  /// The values that the tangent reads.
  std::vector<Saved> kept = {};
  bool freed = false;

  /// What errors call it.
  std::string label() const { return module.empty() ? op : op + " in " + module; }
};

/// The path of the innermost module that is running on this thread.
std::string_view& running_module();

struct ThreadTapes;

/// The contents of a Tape.
struct Recording {
  uint64_t id = 0;
  /// The oldest tape that would want this one's ops. NoGrad hides them from those before it.
  uint64_t first_witness = 1;
  int pauses = 0;
  std::shared_ptr<ThreadTapes> thread = {};
  std::deque<Node> nodes = {};
  std::deque<Record> records = {};
  std::vector<size_t> edges = {};
  std::unordered_map<const Variable*, size_t> sources = {};
  /// The nodes that no gradient can pass, and why.
  std::vector<std::pair<size_t, Gap::Cause>> gaps = {};

  std::span<const size_t> inputs(const Record& record) const {
    return std::span(edges).subspan(record.first_edge, record.input_count);
  }

  /// The node of x, or no_node if this tape has not met it.
  size_t find(const Tensor& x) const;
  /// The gap behind a value that this tape gives now.
  Gap gap(Gap::Cause cause) const;
};

/// This thread's living tapes, the innermost last.
const std::vector<Recording*>& living_tapes();

/// This thread's living tape with this number, or null.
Recording* find_tape(uint64_t id);

/// The tape that would record an op now, or null.
Recording* active_tape();

/// Whether a NoGrad is in force on this thread, with or without a tape.
bool is_paused();

/// The number of the tape that any thread started last.
uint64_t newest_tape();

/// Whether the tape with this number lives, on any thread.
bool is_living(uint64_t id);

/// Records the gradients that an op's backward has given, as a function of `inputs`.
std::vector<Tensor> record_gradient(const Record& op, std::vector<Array> results, Inputs inputs,
                                    GradientOfOp backward);

/// x as a new value of the recording tape, whether it needs a gradient or not. A gradient by it
/// counts only the uses of the new value.
Tensor watch(const Tensor& x);

/// Whether x is the result of an op on a living tape.
inline bool is_recorded(const Tensor& x) { return x.defined() && is_living(x.variable()->tape); }

}  // namespace tapegrad
