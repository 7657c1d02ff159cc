#include "tapegrad/autograd/tape.h"

#include <thread>

#include "support/errors.h"
#include "support/values.h"
#include "tapegrad/autograd/ops.h"
#include "tapegrad/autograd/record.h"
#include "tapegrad/core/memory.h"
#include "tapegrad/optim/optimizer.h"

namespace tapegrad {
namespace {

using test::holds;
using test::leaf;

/// The identity, which counts the calls of its backward.
Tensor counted(const Tensor& x, int& calls) {
  return record("counted", x.array(), {x}, [&calls](const Array& dy, Gradients& dx) {
    ++calls;
    dx.pass(0, dy);
  });
}

TEST(Recording, NeedsATapeAndAnInputThatWantsAGradient) {
  const Tensor x = leaf({1, 2});
  EXPECT_FALSE((x * x).requires_grad());
  const Tape tape;
  EXPECT_FALSE((ones({2}) * x.detach()).requires_grad());
  EXPECT_EQ(tape.size(), 0);
  EXPECT_TRUE((x * x).requires_grad());
  EXPECT_EQ(tape.size(), 1);
}

TEST(Recording, PausesInNoGrad) {
  const Tensor x = leaf({3});
  Tape tape;
  Tensor constant;
  {
    const NoGrad outer;
    {
      const NoGrad inner;
    }
    constant = x * x;
  }
  tape.backward(constant * x);
  EXPECT_TRUE(holds(x.grad(), {9}));
}

TEST(Recording, BelongsToOneThread) {
  const Tensor x = leaf({3});
  const Tape tape;
  std::jthread([&] {
    EXPECT_FALSE((x * x).requires_grad());
    Tape own;
    own.backward(x * x);
  }).join();
  EXPECT_EQ(tape.size(), 0);
  EXPECT_TRUE(holds(x.grad(), {6}));
}

TEST(NestedTapes, TheInnermostRecordsEvenInsideNoGrad) {
  const Tensor x = leaf({3});
  Tape outer;
  const Tensor h = x * x;
  Tensor slope;
  {
    const NoGrad paused;
    Tape inner;
    slope = inner.grad(h * h, {h})[0];
  }
  EXPECT_TRUE(holds(slope, {18}));
  EXPECT_EQ(outer.size(), 1);
  outer.backward(h * slope);
  EXPECT_TRUE(holds(x.grad(), {108}));
}

TEST(NestedTapes, AGradientCannotCrossToAnOuterTape) {
  const Tensor x = leaf({3});
  const Tensor w = leaf({2});
  Tape outer;
  const Tensor h = x * x;
  Tape inner;
  const Tensor loss = (h * w) + x;
  EXPECT_ERROR(inner.backward(loss), "outer tape", "detach()");
  EXPECT_ERROR(inner.grad(loss, {x}), "outer tape");
  EXPECT_ERROR(outer.backward(loss), "did not record");
  EXPECT_FALSE(x.grad().defined());
  inner.backward(loss, {.inputs = {w}});
  EXPECT_TRUE(holds(w.grad(), {9}));
}

TEST(NestedTapes, AGradientCannotCrossTwoTapesToTheOutermost) {
  const Tensor x = leaf({3});
  const Tape outer;
  const Tensor h = x * x;
  const Tape middle;
  const Tensor g = h * 2;
  Tape inner;
  EXPECT_ERROR(inner.grad(g + x, {x}), "outer tape");
}

TEST(Backward, VisitsOnlyWhatTheLossDependsOn) {
  const Tensor x = leaf({1});
  const Tensor w = leaf({2});
  int unused = 0;
  int unwanted = 0;
  int shared = 0;
  Tape tape;
  const Tensor aside = counted(x * 5, unused);
  const Tensor h = counted(x, shared);
  tape.backward((h * h) + counted(w, unwanted), {.inputs = {x}});
  EXPECT_EQ((std::array{unused, unwanted, shared}), (std::array{0, 0, 1}));
  EXPECT_FALSE(w.grad().defined());
  tape.backward(aside);
  EXPECT_TRUE(holds(x.grad(), {7}));
}

TEST(Backward, FreesRecordsUnlessItRetains) {
  const Tensor x = ones({1024}).requires_grad_();
  x.set_grad(zeros({1024}));
  Tape tape;
  const int64_t before = memory_stats().in_use;
  const Tensor loss = sum(square(square(square(x))));
  tape.backward(loss, {.retain = true});
  EXPECT_GE(memory_stats().in_use, before + 8192);
  tape.backward(loss);
  EXPECT_LT(memory_stats().in_use, before + 4096);
  EXPECT_ERROR(tape.backward(loss), "freed", ".retain = true");
  EXPECT_TRUE(holds(x.grad()[0], {16}));
}

TEST(Backward, TakesAnIncomingGradient) {
  const Tensor x = leaf({1, 2});
  Tape tape;
  const Tensor y = x * x;
  EXPECT_ERROR(tape.backward(y), "(2)", "single number");
  EXPECT_ERROR(tape.backward(y, {.gradient = ones({3})}), "(2)", "(3)");
  EXPECT_ERROR(tape.backward(y, {.gradient = ones({2}, {.dtype = float64})}), "float64");
  tape.backward(y, {.gradient = tensor({10, 100})});
  EXPECT_TRUE(holds(x.grad(), {20, 400}));
}

TEST(Backward, RunsBothStepsOfAGanOnOneTape) {
  const Tensor generator = leaf({2});
  const Tensor discriminator = leaf({3});
  optim::SGD optimizer({discriminator}, {.lr = 0.1});
  Tape tape;
  const Tensor fake = generator * tensor({5});

  tape.backward(discriminator * fake.detach());
  EXPECT_TRUE(holds(discriminator.grad(), {10}));
  EXPECT_FALSE(generator.grad().defined());
  optimizer.step();
  optimizer.zero_grad();

  tape.backward(-(discriminator * fake), {.inputs = {generator}});
  EXPECT_TRUE(holds(generator.grad(), {-10}));
  EXPECT_FALSE(discriminator.grad().defined());
}

TEST(Gradients, AccumulateUntilZeroGrad) {
  const Tensor x = leaf({3});
  for (const double total : {6, 12}) {
    Tape tape;
    tape.backward(x * x);
    EXPECT_TRUE(holds(x.grad(), {total}));
  }
  x.zero_grad();
  Tape tape;
  tape.backward(x * x);
  EXPECT_TRUE(holds(x.grad(), {6}));
}

TEST(Gradients, GradReturnsThoseOfAnyRecordedTensor) {
  const Tensor x = leaf({3});
  const Tensor unused = leaf({1, 1});
  Tape tape;
  const Tensor h = x * x;
  const Tensor y = (h * h) + h;
  const std::vector<Tensor> gradients = tape.grad(y, {x, h, y, unused, x});
  EXPECT_TRUE(holds(cat(gradients), {114, 19, 1, 0, 0, 114}));
  gradients[0].zero_();
  EXPECT_TRUE(holds(gradients[4], {114}));
  EXPECT_FALSE(x.grad().defined());
  EXPECT_ERROR(tape.grad(y, {ones({1})}), "requires_grad_()");
  EXPECT_ERROR(tape.backward(y, {.inputs = {h}}), "Tape::grad");
  EXPECT_ERROR(h.grad(), "Tape::grad");
}

TEST(Gradients, ATensorThatOutlivesItsTapeIsAPlainValue) {
  const Tensor x = ones({1024}).requires_grad_();
  const int64_t before = memory_stats().in_use;
  Tensor kept;
  {
    const Tape tape;
    kept = sum(square(square(x)));
  }
  EXPECT_LT(memory_stats().in_use, before + 4096);
  EXPECT_FALSE(kept.requires_grad());
  Tape tape;
  EXPECT_ERROR(tape.backward(kept), "did not record");
  tape.backward(kept * x[0]);
  EXPECT_TRUE(holds(x.grad().slice(0, 0, 2), {1024, 0}));
}

TEST(Backward, RefusesAnUnrecordedValue) {
  const Tensor x = leaf({1});
  const Tensor early = x * x;
  Tape tape;
  EXPECT_ERROR(tape.backward(early), "did not record", "requires_grad_()");
  EXPECT_ERROR(tape.backward((x * x).detach()), "did not record");
  EXPECT_ERROR(tape.backward(Tensor()), "backward");
}

TEST(Backward, RefusesInputsThatAreAllFrozen) {
  const Tensor x = leaf({2});
  const Tensor frozen = tensor({3});
  Tape tape;
  EXPECT_ERROR(tape.backward(x * frozen, {.inputs = {frozen}}), "backward", "requires_grad_");
  tape.backward(x * frozen, {.inputs = {frozen, x}});
  EXPECT_TRUE(holds(x.grad(), {3}));
}

TEST(Backward, RefusesASavedTensorThatWasWrittenThroughAView) {
  const Tensor x = leaf({1, 2});
  const Tensor data = tensor({3, 4});
  Tape tape;
  const Tensor loss = sum(x * data);
  data[1].fill_(0);
  EXPECT_ERROR(tape.backward(loss), "backward of mul", "written since");
}

TEST(Backward, RefusesASavedWeightThatAStepOverwrote) {
  const Tensor w = leaf({3});
  const Tensor x = leaf({2});
  optim::SGD optimizer({w}, {.lr = 0.5});
  Tape tape;
  const Tensor y = w * x;
  w.set_grad(tensor({1}));
  optimizer.step();
  ASSERT_TRUE(holds(w, {2.5}));
  EXPECT_ERROR(tape.backward(y), "written since", "optimiser step");
  EXPECT_FALSE(x.grad().defined());
}

TEST(Backward, RefusesAnOpWithoutABackwardBeforeItBegins) {
  const Tensor x = leaf({1});
  const Tensor w = leaf({2});
  Tape tape;
  const Tensor loss = record("rounding", x.array(), {x}, nullptr) * w;
  EXPECT_ERROR(tape.backward(loss), "rounding has no backward");
  EXPECT_FALSE(w.grad().defined());
  tape.backward(loss, {.inputs = {w}});
  EXPECT_TRUE(holds(w.grad(), {1}));
}

}  // namespace
}  // namespace tapegrad
