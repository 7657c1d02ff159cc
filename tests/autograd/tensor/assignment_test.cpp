#include "support/errors.h"
#include "support/values.h"
#include "tapegrad/autograd/ops.h"
#include "tapegrad/autograd/tape.h"

namespace tapegrad {
namespace {

using test::holds;
using test::leaf;

template <class Target, class Source>
concept Assignable = requires(Source b) { std::declval<Target>() = b; } || requires(Source b) {
  std::declval<Target>() = std::move(b);
} || requires(Source b) { std::declval<Target>() += b; };

// A temporary is what y[0], y.narrow(...) and p.grad() give.
static_assert(!Assignable<Tensor, Tensor> && !Assignable<Tensor, double>);
static_assert(!Assignable<decltype(Tensor().chunk(2)[0]), Tensor>);
static_assert(std::copyable<Tensor> && Assignable<Tensor&, double>);
static_assert(!std::move_constructible<Tape>);

TEST(CompoundAssignment, UpdatesALeafThroughAnyHandle) {
  const Tensor w = leaf({4});
  Tensor p = w;
  (((p -= 1) *= 4) /= 2) += 1;
  (((p -= tensor(1)) *= tensor(4)) /= tensor(2)) += tensor(1);
  EXPECT_TRUE(holds(w, {13}));
  Tape tape;
  tape.backward(w * w);
  EXPECT_ERROR(p -= 1, "-=", "leaf", "NoGrad");
  const NoGrad no_grad;
  p -= 0.25 * p.grad();
  EXPECT_TRUE(p.is_same(w));
  EXPECT_TRUE(holds(w, {6.5}));
}

TEST(CompoundAssignment, IsRecordedOnATensorOfOnesOwn) {
  const Tensor w = leaf({3});
  Tape tape;
  Tensor h = full({1}, 2);
  h += h * w;
  h = h.reshape({1, 1});
  h *= h;
  h -= w;
  h /= 2;
  tape.backward(h);
  EXPECT_TRUE(holds(h, {30.5}));
  EXPECT_TRUE(holds(w.grad(), {15.5}));
}

TEST(CompoundAssignment, RefusesToLeaveACopyOrAViewBehind) {
  const Tensor w = leaf({1, 2});
  const std::vector<std::function<Tensor(const Tensor&)>> aliases = {
      [](const Tensor& a) { return a; }, [](const Tensor& a) { return a[0]; },
      [](const Tensor& a) { return a.chunk(2)[1]; }, [](const Tensor& a) { return a.detach(); },
      [](const Tensor& a) { return a[0].detach().unsqueeze(0); }};
  for (const bool records : {false, true}) {
    const auto tape = records ? std::make_unique<Tape>() : nullptr;
    for (const auto& alias : aliases) {
      Tensor a = w * 1;
      Tensor b = alias(a);
      EXPECT_ERROR(b += 1, "+=", "a = a + b", "add_");
      EXPECT_ERROR(a *= w, "*=", "a = a * b", "mul_");
      b = {};
      EXPECT_TRUE(holds(a += 1, {2, 3}));
    }
  }
  w.set_grad(w);
  Tensor gradient = w.grad();
  EXPECT_ERROR(gradient /= 2, "div_");
}

// NOLINTBEGIN(bugprone-use-after-move)
TEST(MovedTensor, IsAnErrorEvenWhereItMayBeAbsent) {
  Tensor bias = ones({1});
  const Tensor kept = std::move(bias);
  EXPECT_FALSE(bias.defined());
  EXPECT_ERROR(bias.numel(), "moved away");
  EXPECT_ERROR(bias.item(), "moved away");
  EXPECT_ERROR(bias += 1, "moved away");
  EXPECT_ERROR(linear(ones({1, 1}), ones({1, 1}), bias), "moved away");
  bias = kept;
  EXPECT_TRUE(holds(linear(ones({1, 1}), ones({1, 1}), bias), {2}));
}
// NOLINTEND(bugprone-use-after-move)

TEST(CompoundAssignment, InsideNoGradNeverCutsAResultOffItsTape) {
  const Tensor w = ones({1}).requires_grad_();
  const Tape tape;
  Tensor y = w * 2;
  const NoGrad no_grad;
  EXPECT_ERROR(y += 1, "NoGrad");
}

TEST(CompoundAssignment, TakesADetachedTensorOnceItsSourceHasGone) {
  Tensor source = ones({1});
  Tensor detached = source.detach();
  EXPECT_ERROR(detached += 1, "shares");
  source = {};
  EXPECT_TRUE(holds(detached += 1, {2}));
}

}  // namespace
}  // namespace tapegrad
