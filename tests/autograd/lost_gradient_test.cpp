// A backward that needs what no tape has recorded is an error, and all other uses of it work.

#include <future>
#include <latch>
#include <thread>

#include "support/errors.h"
#include "support/values.h"
#include "tapegrad/autograd/ops.h"
#include "tapegrad/autograd/tape.h"

namespace tapegrad {
namespace {

using test::holds;
using test::leaf;

template <class Function>
auto on_another_thread(const Function& function) {
  return std::async(std::launch::async, function).get();
}

TEST(GradientPenalty, IsAnErrorUnlessItIsDetached) {
  const Tensor w = leaf({3});
  Tape tape;
  const Tensor loss = w * w;
  const Tensor slope = tape.grad(loss, {w}, {.retain = true})[0];
  EXPECT_ERROR(tape.backward(loss + square(slope - 1)), "double backward", "detach()");
  EXPECT_ERROR(tape.backward(square(slope)), "double backward");
  EXPECT_ERROR(tape.grad(loss * slope[0], {w}), "double backward");
  EXPECT_ERROR(tape.backward(square(w - (0.1 * slope)), {.inputs = {w}}), "double backward");
  EXPECT_ERROR(tape.backward(loss + zeros({1}).add_(square(slope))), "double backward");
  EXPECT_FALSE(w.grad().defined());
  tape.backward(loss * slope.detach());
  EXPECT_TRUE(holds(w.grad(), {36}));
}

TEST(GradientPenalty, IsAnErrorOnALeafsGradient) {
  const Tensor w = leaf({3});
  Tape tape;
  tape.backward(w * w);
  EXPECT_ERROR(tape.backward(w + square(w.grad())), "double backward");
}

TEST(GradientPenalty, IsAnErrorAcrossNestedTapes) {
  const Tensor w = leaf({3});
  Tape outer;
  const Tensor from_inner = [&] {
    Tape inner;
    return inner.grad(w * w, {w})[0];
  }();
  EXPECT_ERROR(outer.backward(w + square(from_inner)), "double backward");
  const Tensor from_outer = outer.grad(w * w, {w})[0];
  Tape inner;
  EXPECT_ERROR(inner.backward(w + square(from_outer)), "double backward");
}

TEST(GradientAsValue, CanBeLoggedAndUpdatesValuesOnOneTape) {
  const Tensor w = leaf({8});
  const Tensor velocity = zeros({1});
  Tape tape;
  for (const double expected : {16, 8}) {
    const Tensor slope = tape.grad(w * w, {w})[0];
    EXPECT_EQ(norm(slope).item(), expected);
    w.sub_(velocity.copy_(slope.mul_(0.5) * 0.5));
  }
  Tensor x = w * 1;
  for (int step = 0; step < 2; ++step) x = x - (0.25 * tape.grad(x * x, {x})[0]);
  EXPECT_TRUE(holds(cat({w.detach(), x.detach()}), {2, 0.5}));
}

TEST(GradientAsValue, IsAConstantForALaterTape) {
  const Tensor w = leaf({3});
  const Tensor slope = [&] {
    Tape first;
    return first.grad(w * w, {w})[0];
  }();
  Tape second;
  second.backward(w * slope);
  EXPECT_TRUE(holds(w.grad(), {6}));
}

TEST(NestedTapes, AResultOfAnInnerTapeDoesNotTurnIntoAConstant) {
  const Tensor w = leaf({3});
  Tape outer;
  const Tensor h = [&] {
    const Tape inner;
    return w * w;
  }();
  EXPECT_ERROR(outer.backward(w * (h + 1)), "inner tape");
}

TEST(WriteFromALeaf, StopsABackwardThroughTheTargetOrAnyViewOfIt) {
  const Tensor w = leaf({3});
  const std::vector<std::function<void(const Tensor&)>> writes = {
      [&](const Tensor& y) { y[0].copy_(w); },
      [&](const Tensor& y) { y.add_(w); },
      [&](const Tensor& y) { y.mul_(w); },
      [&](const Tensor& y) { y.narrow(0, 0, 1).lerp_(w, 0.5); },
      [&](const Tensor& y) { y.copy_(zeros({1}).sub_(w) * 2); },
      [&](const Tensor& y) { on_another_thread([&] { return y[0].copy_(w * 2); }); },
  };
  for (const auto& write : writes) {
    Tape tape;
    const Tensor y = ones({2, 1});
    const Tensor row = y[0];
    write(y);
    EXPECT_ERROR(tape.backward(sum(y * w)), "in-place write", "detach()");
    EXPECT_ERROR(tape.backward(square(row) + w), "in-place write");
  }
}

TEST(WriteFromALeaf, StillKeepsAnAverageBesideATape) {
  const Tensor w = leaf({4});
  const Tensor average = zeros({1});
  for (int step = 0; step < 2; ++step) {
    Tape tape;
    tape.backward(w * average);
    average.lerp_(w, 0.5);
  }
  EXPECT_TRUE(holds(cat({average, w.grad()}), {3, 2}));
}

TEST(OtherThread, ItsOpsStopTheBackwardOfAnOpenTape) {
  const Tensor w = leaf({3});
  Tape tape;
  const Tensor of_leaf = on_another_thread([&] { return (w * w) + 1; });
  EXPECT_ERROR(tape.backward(of_leaf + w), "another thread", "NoGrad");
  EXPECT_ERROR(tape.backward(of_leaf), "another thread");
  const Tensor h = w * 2;
  EXPECT_ERROR(tape.backward(on_another_thread([&] { return h * h; }) + w), "another thread");
  const auto with_own_tape = [&] {
    const Tape own;
    return w * w;
  };
  EXPECT_ERROR(tape.backward(on_another_thread(with_own_tape) + w), "another thread");
}

TEST(OtherThread, CannotUseATapeNorItsResults) {
  const Tensor w = leaf({3});
  Tape tape;
  const Tensor h = w * 2;
  on_another_thread([&] {
    EXPECT_ERROR(tape.backward(h), "another thread");
    EXPECT_ERROR(h.mul_(2), "recorded op");
    EXPECT_ERROR(h[0].mul_(2), "recorded op");
    Tape own;
    EXPECT_ERROR(own.backward(h * w), "another thread");
  });
}

TEST(OtherThread, MayInferAndHandOverConstants) {
  const Tensor w = leaf({3});
  const Tensor teacher = leaf({2});
  const Tensor earlier = on_another_thread([&] { return teacher * 1; });
  Tape tape;
  EXPECT_EQ(on_another_thread([&] { return (teacher * teacher).item(); }), 4);
  const Tensor target = on_another_thread([&] {
    const NoGrad no_grad;
    return teacher * 5;
  });
  tape.backward(w * (target + earlier));
  EXPECT_TRUE(holds(w.grad(), {12}));
}

TEST(OtherThread, MayDestroyATape) {
  auto tape = std::make_unique<Tape>();
  on_another_thread([&] { tape.reset(); });
  EXPECT_FALSE((leaf({1}) * 2).requires_grad());
}

TEST(SeveralThreads, AddIntoTheSameLeavesAndLoseNothing) {
  constexpr int threads = 4;
  constexpr int rounds = 300;
  const Tensor a = ones({4096}).requires_grad_();
  const Tensor b = ones({4096}).requires_grad_();
  std::latch start(threads);
  std::vector<std::jthread> workers(threads);
  for (int i = 0; i < threads; ++i) {
    workers[i] = std::jthread([&, i] {
      start.arrive_and_wait();
      for (int round = 0; round < rounds; ++round) {
        Tape tape;
        tape.backward(sum(i % 2 == 0 ? a * b : b * a));
      }
    });
  }
  workers.clear();
  EXPECT_VALUES(cat({a.grad(), b.grad()}), full({8192}, threads * rounds));
}

}  // namespace
}  // namespace tapegrad
