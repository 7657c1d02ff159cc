// Users' own ops, and how the tape gathers what backward closures give it.

#include "tapegrad/autograd/record.h"

#include <pthread.h>

#include "support/errors.h"
#include "support/memory_reuse.h"
#include "support/values.h"
#include "tapegrad/autograd/gradcheck.h"
#include "tapegrad/autograd/ops.h"
#include "tapegrad/autograd/tape.h"
#include "tapegrad/kernels/copy.h"

namespace tapegrad {
namespace {

using test::holds;
using test::leaf;

TEST(OwnOp, SeveralResultsGetZerosOrNothingWhereUnused) {
  const Tensor x = leaf({1, 2});
  Tape tape;
  const std::vector<Tensor> y = record("three", {x.array(), x.array(), arange(2).array()}, {x},
                                       [](std::span<const Array> dy, Gradients& dx) {
                                         EXPECT_TRUE(holds(Tensor(dy[0]), {0, 0}));
                                         EXPECT_FALSE(dy[2].defined());
                                         dx.pass(0, dy[0]);
                                         dx.pass(0, dy[1]);
                                       });
  EXPECT_FALSE(y[2].requires_grad());
  tape.backward(sum(y[1] * 3));
  EXPECT_TRUE(holds(x.grad(), {3, 3}));
}

TEST(OwnOp, AnAccumulatorStartsAtZeroAndAnUnwantedOneIsAbsent) {
  const test::ReuseMode poisoned(MemoryReuse::fill_with_nan);
  const Tensor x = leaf({1, 2});
  Tape tape;
  tape.backward(
      sum(record("own", x.array(), {x, ones({2}), Tensor()}, [](const Array& dy, Gradients& dx) {
        kernels::assign(dy, {dx.accumulator(0), true});
        EXPECT_FALSE(dx.wanted(1) || dx[1] || dx.accumulator(2));
      })));
  EXPECT_TRUE(holds(x.grad(), {1, 1}));
}

TEST(OwnOp, AMissingOrMisshapenGradientIsAnError) {
  const Tensor x = leaf({1, 2});
  Tape tape;
  const auto through = [&](const Backward& backward) {
    tape.backward(sum(record("own", x.array(), {x}, backward)));
  };
  EXPECT_ERROR(through([](const Array&, Gradients&) {}), "backward of own",
               "no gradient for input 0");
  EXPECT_ERROR(through([](const Array& dy, Gradients& dx) { dx.pass(0, dy.select(0, 0)); }),
               "backward of own", "(2)", "()");
  EXPECT_ERROR(through([](const Array&, Gradients& dx) { dx[1]; }), "no input 1");
}

TEST(OwnOp, OpsInABackwardAreNotRecorded) {
  const Tensor x = leaf({3});
  Tape tape;
  tape.backward(
      record("cube", pow(x.detach(), 3).array(), {x}, [x](const Array& dy, Gradients& dx) {
        kernels::assign((3 * x * x * Tensor(dy)).array(), dx[0]);
      }));
  EXPECT_EQ(tape.size(), 1);
  EXPECT_TRUE(holds(x.grad(), {27}));
}

TEST(FanOut, LeavesDoNotShareAGradientWithEachOtherOrTheCaller) {
  const Tensor a = leaf({1, 2});
  const Tensor b = leaf({3, 4});
  const Tensor dy = tensor({1, 10});
  Tape tape;
  const Tensor early = a * 2;
  tape.backward(early + (a + b), {.gradient = dy});
  EXPECT_TRUE(holds(a.grad(), {3, 30}));
  EXPECT_TRUE(holds(b.grad(), {1, 10}));
  b.grad().zero_();
  EXPECT_TRUE(holds(dy, {1, 10}));
}

TEST(FanOut, AGradientThatSomeoneHoldsIsNotAddedInto) {
  const Tensor a = leaf({1, 2});
  const Tensor b = leaf({3, 4});
  a.set_grad(tensor({1, 10}));
  const Tensor held = a.grad();
  Tape tape;
  const Tensor early = b * held;
  tape.backward(early + a + (a * 2), {.gradient = held});
  EXPECT_TRUE(holds(a.grad(), {4, 40}));
  EXPECT_TRUE(holds(b.grad(), {1, 100}));
  EXPECT_TRUE(holds(held, {1, 10}));
}

TEST(FanOut, ALeafsGradientStaysInPlaceAndInItsMemoryOrder) {
  const Tensor w = Tensor(ones({3, 2}).array().transpose(0, 1)).requires_grad_();
  const auto step = [&] {
    Tape tape;
    tape.backward(sum(w.flatten() * 2) + sum(w * w));
    return w.grad().array().bytes();
  };
  EXPECT_EQ(step(), step());
  EXPECT_EQ(w.grad().array().strides(), w.array().strides());
  EXPECT_TRUE(holds(w.grad(), {8, 8, 8, 8, 8, 8}));
}

/// Ops that pass dy on, view it, overwrite or add, each on any earlier values, even one twice.
Tensor random_graph(std::vector<Tensor> values, Random random) {
  const auto any = [&] { return values[random.next().below(std::ssize(values), 0)]; };
  for (int i = 0; i < 12; ++i) {
    const Tensor a = any();
    const Tensor b = any();
    const std::array<std::function<Tensor()>, 8> ops = {
        [&] { return a + b; },
        [&] { return a - b; },
        [&] { return sin(a * b); },
        [&] { return tanh(matmul(a, b)); },
        [&] { return tanh(linear(a, b, a[0])); },
        [&] { return a.transpose(0, 1).reshape({4}).reshape({2, 2}); },
        [&] { return cat({a, b}, 1).slice(1, 1, 3); },
        [&] { return a + sum(b, 1, true).expand({2, 2}); }};
    values.push_back(ops[random.next().below(ops.size(), 0)]());
  }
  return values.back() + any() + any();
}

TEST(FanOut, RandomGraphsMatchFiniteDifferences) {
  const test::ReuseMode poisoned(MemoryReuse::fill_with_nan);
  for (uint64_t seed = 0; seed < 150; ++seed) {
    manual_seed(seed);
    const std::vector<Tensor> leaves = {rand({2, 2}, {.dtype = float64}).requires_grad_(),
                                        rand({2, 2}, {.dtype = float64}).requires_grad_()};
    const auto loss = [&] { return sum(random_graph(leaves, Random(seed))); };
    const GradcheckResult check =
        gradcheck([&] { return random_graph(leaves, Random(seed)); }, leaves);
    ASSERT_TRUE(check.ok) << check.message << ", seed " << seed;

    Tape tape;
    const std::vector<Tensor> expected = tape.grad(loss(), leaves);
    for (const Tensor& x : leaves) x.set_grad(ones_like(x));
    tape.backward(loss());
    for (size_t i = 0; i < 2; ++i) ASSERT_TRUE(allclose(leaves[i].grad(), expected[i] + 1)) << seed;
  }
}

TEST(FanOut, ABufferIsNotReusedWhileNeeded) {
  const auto run = [](MemoryReuse reuse) {
    const test::ReuseMode mode(reuse);
    const Tensor x = leaf({0.5, -1});
    const Tensor w = leaf({0.3});
    Tape tape;
    Tensor h = x;
    for (int i = 0; i < 40; ++i) h = h + (0.1 * tanh(w * h));
    tape.backward(sum(h));
    return cat({h.detach(), x.grad(), w.grad()});
  };
  const Tensor cached = run(MemoryReuse::cache);
  EXPECT_TRUE(holds(cached, {1.57966, -2.93254, 2.97178, 2.43932, -2.17613}));
  EXPECT_TRUE(equal(run(MemoryReuse::none), cached));
  EXPECT_TRUE(equal(run(MemoryReuse::fill_with_nan), cached));
}

void* add_a_million_times(void* /*unused*/) {
  for (const bool with_backward : {false, true}) {
    const Tensor x = leaf({1});
    Tape tape;
    Tensor y = x;
    for (int i = 0; i < 1'000'000; ++i) y = y + x;
    EXPECT_EQ(y.item(), 1'000'001);
    if (!with_backward) continue;
    tape.backward(y);
    EXPECT_EQ(x.grad().item(), 1'000'001);
  }
  return nullptr;
}

TEST(Large, ADeepGraphNeedsNoStack) {
  pthread_attr_t attributes;
  pthread_attr_init(&attributes);
  ASSERT_EQ(pthread_attr_setstacksize(&attributes, 1 << 20), 0);
  pthread_t thread{};
  ASSERT_EQ(pthread_create(&thread, &attributes, add_a_million_times, nullptr), 0);
  pthread_join(thread, nullptr);
  pthread_attr_destroy(&attributes);
}

}  // namespace
}  // namespace tapegrad
