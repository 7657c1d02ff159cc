// Calls each op's backward kernels on buffers of the test's own, in place of the tape's.

#include <gtest/gtest.h>

#include <algorithm>
#include <cmath>

#include "autograd/recording.h"
#include "support/ops/outcome.h"
#include "tapegrad/autograd/ops/arithmetic.h"
#include "tapegrad/autograd/tape.h"
#include "tapegrad/kernels/copy.h"

namespace tapegrad::test {
namespace {

/// One Gradient for each input, which is absent if it is not wanted.
class Buffers final : public Gradients {
 public:
  explicit Buffers(std::vector<Gradient> targets)
      : targets_(std::move(targets)), only_adds_(targets_.size()) {}

  Tensor result(size_t input) const { return Tensor(targets_[input].array); }
  bool only_adds(size_t input) const { return only_adds_[input]; }

  bool wanted(size_t input) const override { return targets_.at(input).array.defined(); }
  Gradient operator[](size_t input) override {
    return {targets_.at(input).array, std::exchange(targets_.at(input).add, true)};
  }
  Array accumulator(size_t input) override {
    only_adds_.at(input) = true;
    const Gradient target = (*this)[input];
    if (target && !target.add) kernels::fill(target.array, 0);
    return target.array;
  }
  void pass(size_t input, const Array& gradient) override {
    if (wanted(input)) kernels::assign(gradient, (*this)[input]);
  }

 private:
  std::vector<Gradient> targets_;
  std::vector<bool> only_adds_;
};

/// The backward of one record, for one random dy.
class RecordCheck {
 public:
  RecordCheck(const Recording& tape, const Record& record, Source& in)
      : tape_(tape), record_(record), in_(in), inputs_(tape.inputs(record)) {
    for (size_t i = 0; i < record.result_count; ++i) {
      const Layout& layout = tape.nodes[record.first_result + i].layout;
      dy_.push_back(is_floating(layout.dtype) ? random(layout).array() : Array());
    }
    for (size_t i = 0; i < inputs_.size(); ++i) {
      if (inputs_[i] != no_node) wanted_.push_back(i);
    }
  }

  void run(double tolerance) {
    const std::vector<Tensor> gradients = overwriting();
    EXPECT_EQ(difference(gradients, gradients, 0), "") << "dx was not overwritten";
    EXPECT_EQ(difference(adding(), gradients, tolerance), "") << "dx was not added to";
    EXPECT_EQ(difference(each_alone(), gradients, tolerance), "") << "with one gradient wanted";
  }

 private:
  const Layout& layout(size_t input) const { return tape_.nodes[inputs_[input]].layout; }
  Tensor random(const Layout& like) { return in_.constant(like.shape, like.dtype); }

  Gradient poisoned(size_t input) const {
    const Array buffer = Array::empty_like(layout(input));
    kernels::fill(buffer, NAN);
    return buffer;
  }

  void call(Buffers& buffers) const {
    if (const auto* backward = std::get_if<Backward>(&record_.backward)) {
      (*backward)(dy_[0], buffers);
    } else {
      std::get<BackwardOfSeveral>(record_.backward)(dy_, buffers);
    }
  }

  std::vector<Tensor> overwriting() const {
    std::vector<Gradient> targets(inputs_.size());
    for (const size_t i : wanted_) targets[i] = poisoned(i);
    Buffers buffers(targets);
    call(buffers);
    std::vector<Tensor> gradients;
    for (const size_t i : wanted_) {
      gradients.push_back(buffers.result(i));
      for (const Leaf& leaf : in_.leaves()) {
        if (leaf.tensor.variable() != tape_.nodes[inputs_[i]].source) continue;
        EXPECT_EQ(buffers.only_adds(i), leaf.is_parameter)
            << "input " << i << ": a kernel always adds to a parameter's gradient, and to no other";
      }
    }
    return gradients;
  }

  /// What the kernels add to buffers that are arranged as the inputs are.
  std::vector<Tensor> adding() {
    // Of the gradient's own size, so that neither hides the other.
    const std::vector<Tensor> sizes = overwriting();
    std::vector<Gradient> targets(inputs_.size());
    std::vector<Tensor> before;
    for (const size_t i : wanted_) {
      const Tensor buffer = random(layout(i)).mul_(sizes[before.size()]);
      targets[i] = {buffer.array(), true};
      before.push_back(buffer.clone());
    }
    Buffers buffers(targets);
    call(buffers);
    std::vector<Tensor> added;
    added.reserve(wanted_.size());
    for (const size_t i : wanted_) added.push_back(buffers.result(i) - before[added.size()]);
    return added;
  }

  std::vector<Tensor> each_alone() const {
    std::vector<Tensor> gradients;
    for (const size_t i : wanted_) {
      std::vector<Gradient> targets(inputs_.size());
      targets[i] = poisoned(i);
      Buffers buffers(targets);
      call(buffers);
      gradients.push_back(buffers.result(i));
    }
    return gradients;
  }

  const Recording& tape_;
  const Record& record_;
  Source& in_;
  std::span<const size_t> inputs_;
  std::vector<size_t> wanted_;
  std::vector<Array> dy_;
};

void check_records(const Description& op, const Setting& setting) {
  Source in(setting);
  const Tape tape;
  op.call(in);
  ASSERT_GT(tape.size(), 0);
  const NoGrad paused;
  const Recording& recording = *living_tapes().back();
  for (const Record& record : recording.records) {
    RecordCheck(recording, record, in).run(setting.dtype == float64 ? 1e-11 : 1e-4);
    ASSERT_FALSE(testing::Test::HasFailure()) << record.op << " in " << describe(op, setting);
  }
}

using BackwardKernel = testing::TestWithParam<Description>;

TEST_P(BackwardKernel, OverwritesAddsAndLeavesOut) {
  using enum Arrangement;
  for (int round = 0; round < GetParam().rounds && !HasFailure(); ++round) {
    check_records(GetParam(),
                  {.round = round, .arrangement = round % 2 == 0 ? strided : row_major});
    check_records(GetParam(), {.round = round,
                               .wide = true,
                               .dtype = float32,
                               .arrangement = round % 3 == 2 ? strided : channels_last});
  }
}

INSTANTIATE_TEST_SUITE_P(, BackwardKernel, testing::ValuesIn(differentiable_ops()),
                         [](const auto& info) { return identifier(info.param); });

}  // namespace
}  // namespace tapegrad::test
