#include "tapegrad/autograd/checkpoint.h"

#include "support/errors.h"
#include "support/values.h"
#include "tapegrad/autograd/gradcheck.h"
#include "tapegrad/autograd/ops.h"
#include "tapegrad/autograd/record.h"
#include "tapegrad/autograd/tape.h"
#include "tapegrad/core/memory.h"

namespace tapegrad {
namespace {

using test::holds;
using test::leaf;

Tensor chain(const Tensor& x) { return sin(sin(sin(sin(sin(x))))); }

TEST(Checkpoint, SavesNothingAndGivesTheSameBits) {
  const Tensor x = randn({1024}).requires_grad_();
  Tape tape;
  const Tensor expected = tape.grad(sum(chain(x)), {x})[0];
  const int64_t before = memory_stats().in_use;
  const Tensor loss = sum(checkpoint(chain, x));
  EXPECT_LT(memory_stats().in_use, before + 4096);
  EXPECT_TRUE(equal(tape.grad(loss, {x})[0], expected));
  EXPECT_LT(memory_stats().in_use, before + 4096);
}

TEST(Checkpoint, ARerunThatLeavesOutAnOpIsAnErrorUnlessTheResultDidNotUseIt) {
  const Tensor x = leaf({1, 2});
  bool is_on = true;
  Tape tape;
  const Tensor scaled = checkpoint([&] { return sin(is_on ? x * 2 : x); });
  const Tensor watched = checkpoint([&] {
    if (is_on) x.sum();
    return square(x);
  });
  is_on = false;
  EXPECT_ERROR(tape.backward(scaled.sum()), "another path");
  EXPECT_TRUE(holds(tape.grad(watched.sum(), {x})[0], {2, 4}));
}

TEST(Checkpoint, RerunsOnceEvenWhenNestedAndReachesWhatItCaptures) {
  const Tensor x = leaf({2});
  const Tensor w = leaf({3});
  std::vector<bool> runs;
  const auto inner = [&](const Tensor& h) {
    runs.push_back(is_rerun());
    return h * h * w;
  };
  Tape tape;
  const Tensor y = checkpoint([&] { return checkpoint(inner, x * w); });
  tape.backward(y, {.retain = true});
  tape.backward(y);
  EXPECT_EQ(runs, (std::vector{false, true}));
  EXPECT_TRUE(holds(cat({x.grad(), w.grad()}), {2 * 108, 2 * 108}));
}

TEST(Checkpoint, RepeatsTheDropoutMaskInItsRerun) {
  const auto run = [](bool checkpointed) {
    manual_seed(1);
    Random own(2);
    const Tensor x = ones({64}).requires_grad_();
    // The product's gradient needs the rerun's values.
    const auto function = [&] {
      return stack({dropout(x, 0.5), square(dropout(x, 0.5, own)) * rand({64})});
    };
    Tape tape;
    const Tensor y = checkpointed ? checkpoint(function) : function();
    const Tensor dx = tape.grad(sum(y[0]), {x}, {.retain = true})[0];
    EXPECT_TRUE(equal(dx, y[0]));
    EXPECT_TRUE(holds(stack({amin(dx), amax(dx)}), {0, 2}));
    return cat({y.flatten(), tape.grad(sum(y), {x})[0], rand({4}), rand({4}, own)});
  };
  EXPECT_TRUE(equal(run(true), run(false)));
}

TEST(Checkpoint, UpdatesBuffersOnce) {
  const Tensor x = tensor({1, 4}, {1, 1, 2}).requires_grad_();
  const Tensor mean = zeros({1});
  const Tensor var = ones({1});
  Tape tape;
  const Tensor y =
      checkpoint([&] { return square(batch_norm(x, {}, {}, mean, var, {.training = true})); });
  tape.backward(sum(y));
  EXPECT_TRUE(holds(cat({mean, var}), {0.25, 1.35}));
}

TEST(Checkpoint, PassesGradcheckInAChain) {
  const Tensor x = randn({2, 3}, {.dtype = float64}).requires_grad_();
  const Tensor w = randn({3, 3}, {.dtype = float64}).requires_grad_();
  const auto block = [&](const Tensor& h) { return h + tanh(linear(dropout(h, 0.3), w)); };
  EXPECT_EQ(gradcheck([&] { return checkpoint(block, checkpoint(block, x)); }, {x, w}).message, "");
}

TEST(Checkpoint, RefusesARerunOnWrittenValues) {
  const Tensor x = leaf({1});
  const Tensor offset = tensor({1});
  Tape tape;
  // The sum saves nothing, so only the checkpoint can notice.
  const Tensor y = checkpoint([&] { return square(x + offset.detach()); });
  offset.fill_(5);
  EXPECT_ERROR(tape.backward(y), "checkpoint", "written since");
}

TEST(Checkpoint, RefusesARerunOnWrittenIndicesMasksAndStatistics) {
  const Tensor x = ones({2, 2}).requires_grad_();
  const auto expect_refusal = [](const Tensor& read, const std::function<Tensor()>& function) {
    Tape tape;
    const Tensor y = checkpoint([&] { return square(function()); });
    read.fill_(1);
    EXPECT_ERROR(tape.backward(sum(y)), "checkpoint", "written since");
  };
  const Tensor index = arange(2);
  expect_refusal(index, [&] { return embedding(index, x); });
  expect_refusal(index, [&] { return index_select(x, 0, index); });
  expect_refusal(index, [&] { return embedding(1 - index, x); });
  const Tensor places = zeros({2, 2}, {.dtype = int64});
  expect_refusal(places, [&] { return gather(x, places, 0); });
  const Tensor mask = zeros({2}, {.dtype = uint8});
  expect_refusal(mask, [&] { return where(mask, x, 0); });
  const Tensor values = zeros({2});
  expect_refusal(values, [&] { return where(values > 0, x, 0); });
  expect_refusal(values, [&] { return where(isfinite(values), x, 0); });
  expect_refusal(values, [&] { return embedding(argmax(values, 0), x); });
  expect_refusal(values, [&] { return batch_norm(x, {}, {}, values, ones({2})); });
}

TEST(Checkpoint, RefusesARerunOnAReassignedVariable) {
  const Tensor x = leaf({1});
  Tape tape;
  Tensor h = x * 2;
  h = checkpoint([&] { return square(h); });
  EXPECT_ERROR(tape.backward(h), "checkpoint", "by reference", "as an argument");
}

TEST(Checkpoint, RefusesARerunThatTakesAnotherPath) {
  const Tensor x = leaf({1});
  Tape tape;
  EXPECT_ERROR(tape.backward(checkpoint([&] { return is_rerun() ? sin(x) : chain(x); })),
               "another path");
  EXPECT_ERROR(tape.backward(checkpoint([&] { return sin(is_rerun() ? dropout(x, 0.5) : x); })),
               "another path");
  EXPECT_ERROR(tape.backward(checkpoint([&] { return sin(is_rerun() ? x : dropout(x, 0.5)); })),
               "another path");
}

TEST(Checkpoint, RefusesARerunWithOtherNumbers) {
  const Tensor x = leaf({1, 2});
  Tape tape;
  int64_t step = 0;
  const Tensor scaled = checkpoint([&] { return sin(x[0] * static_cast<double>(step)); });
  const Tensor picked = checkpoint([&] { return sin(x[step]); });
  ++step;
  EXPECT_ERROR(tape.backward(scaled), "checkpoint", "another path");
  EXPECT_ERROR(tape.backward(picked), "checkpoint", "another path");
}

}  // namespace
}  // namespace tapegrad
