#include <algorithm>
#include <cmath>
#include <sstream>

#include "support/errors.h"
#include "support/values.h"
#include "tapegrad/autograd/ops.h"
#include "tapegrad/autograd/tape.h"

namespace tapegrad {
namespace {

using test::integers;
const TensorOptions bytes{.dtype = uint8};

TEST(Factories, FillAndFollowTheirOptions) {
  EXPECT_VALUES(zeros({2}), tensor({0, 0}));
  EXPECT_VALUES(ones({1, 2}, integers), tensor({1, 1}, {1, 2}, integers));
  EXPECT_VALUES(full({}, 2.5), tensor(2.5));
  EXPECT_VALUES(eye(2), tensor({{1, 0}, {0, 1}}));
  EXPECT_VALUES(ones({2, 1}), tensor({{1}, {1}}));
  EXPECT_VALUES(full_like(zeros({2}, bytes), 7), tensor({7, 7}, bytes));
  EXPECT_VALUES(ones_like(zeros({1}, bytes), integers), tensor({1}, integers));
  EXPECT_EQ(zeros_like(zeros({2, 3}).transpose(0, 1)).array().strides(), Shape({1, 3}));
}

TEST(Factories, CountInIntegersOnlyIfGivenIntegers) {
  EXPECT_VALUES(arange(3), tensor({0, 1, 2}, integers));
  EXPECT_VALUES(arange(5, 0, -2), tensor({5, 3, 1}, integers));
  EXPECT_VALUES(arange(1, 2, 0.25), tensor({1, 1.25, 1.5, 1.75}));
  EXPECT_VALUES(arange(2, 2), zeros({0}, integers));
  EXPECT_VALUES(linspace(1, 0, 3), tensor({1, 0.5, 0}));
  EXPECT_VALUES(linspace(4, 9, 1), tensor({4}));
  EXPECT_EQ(linspace(0.1, 0.7, 38, {.dtype = float64})[-1].item(), 0.7);
}

TEST(Factories, CopyHostValuesInTheirOwnType) {
  std::vector<int64_t> values = {1, 2, 3, INT64_MAX};
  const Tensor x = tensor(values, {2, -1});
  EXPECT_EQ(x.shape(), Shape({2, 2}));
  EXPECT_EQ(x.to_vector<int64_t>(), values);
  values[0] = 9;
  EXPECT_EQ(x[0][0].item(), 1);
  EXPECT_VALUES(tensor(std::span(values).first(2), {.dtype = float32}), tensor({9, 2}));
}

TEST(Factories, DrawFromTheGivenSource) {
  Random first(5);
  Random second(5);
  const Tensor x = randn({2, 50}, first);
  EXPECT_VALUES(randn_like(zeros({50, 2}).transpose(0, 1), second), x);
  EXPECT_FALSE(equal(randn({2, 50}, first), x));

  const Tensor dice = randint(1, 7, {200}, first);
  EXPECT_EQ(amin(dice).item(), 1);
  EXPECT_EQ(amax(dice).item(), 6);
  EXPECT_NEAR(rand({4000}, first).mean().item(), 0.5, 0.02);

  std::vector<int64_t> order = randperm(20, first).to_vector<int64_t>();
  EXPECT_FALSE(std::ranges::is_sorted(order));
  std::ranges::sort(order);
  EXPECT_EQ(order, arange(20).to_vector<int64_t>());
}

TEST(Tensor, ReadsOutInRowMajorOrder) {
  const Tensor x = tensor({{1, 2}, {3, 4}});
  EXPECT_EQ(x.transpose(0, 1).to_vector(), std::vector<float>({1, 3, 2, 4}));
  EXPECT_EQ(x.to(bfloat16)[1][1].item(), 4);
  EXPECT_TRUE(zeros({0, 3}).to_vector().empty());
}

TEST(Tensor, AWritableSpanCountsAsAWrite) {
  const Tensor x = tensor({1, 2}).requires_grad_();
  Tape tape;
  const Tensor y = square(x);
  EXPECT_EQ(y.span<const float>()[1], 4);
  EXPECT_ERROR(y.span<float>(), "span", "read-only");
  x.span<float>()[0] = 5;
  EXPECT_VALUES(x, tensor({5, 2}));
  EXPECT_ERROR(tape.backward(y.sum()), "written since");
}

TEST(Tensor, ConversionsPassTheGradientBack) {
  const Tensor x = tensor({1, 2}).requires_grad_();
  EXPECT_TRUE(x.to(float32).to(cpu).contiguous().is_same(x));
  Tape tape;
  tape.backward(square(x.to(float64)).sum());
  EXPECT_VALUES(x.grad(), tensor({2, 4}));
  EXPECT_FALSE(x.to(int64).requires_grad());
}

TEST(Tensor, PrintsItsValuesShapeTypeAndDevice) {
  std::ostringstream stream;
  stream << tensor({{1, 2.5}, {3, -4}});
  EXPECT_EQ(stream.str(),
            "tensor([[1, 2.5],\n        [3, -4]], shape=(2, 2), dtype=float32, device=cpu)");
  EXPECT_EQ(to_string(arange(2000)),
            "tensor([0, 1, 2, ..., 1997, 1998, 1999], shape=(2000), dtype=int64, device=cpu)");
  EXPECT_EQ(to_string(Tensor()), "tensor(undefined)");
}

TEST(Views, HaveTheShapesOfPyTorch) {
  const Tensor x = zeros({2, 1, 6});
  EXPECT_EQ(x.flatten(1).shape(), Shape({2, 6}));
  EXPECT_EQ(x.unflatten(-1, {-1, 2}).shape(), Shape({2, 1, 3, 2}));
  EXPECT_EQ(x.squeeze().shape(), Shape({2, 6}));
  EXPECT_EQ(x.squeeze(0).shape(), x.shape());
  EXPECT_EQ(x.unsqueeze(-1).shape(), Shape({2, 1, 6, 1}));
  EXPECT_EQ(x.expand({5, -1, 4, -1}).shape(), Shape({5, 2, 4, 6}));
  EXPECT_EQ(x.slice(2, 4, 1).shape(), Shape({2, 1, 0}));
  EXPECT_EQ(x.chunk(4, 2).size(), 3);
  EXPECT_EQ(x.split(4, 2).back().shape(), Shape({2, 1, 2}));
  EXPECT_EQ(x.split({1, 0, 5}, -1)[1].shape(), Shape({2, 1, 0}));
  EXPECT_VALUES(arange(6).slice(0, -5, INT64_MAX, 2), tensor({1, 3, 5}, integers));
  EXPECT_VALUES(arange(6).narrow(0, -2, 2), tensor({4, 5}, integers));
}

TEST(Views, ShareStorageAndCloneDoesNot) {
  const Tensor x = zeros({2, 3});
  const Tensor copy = x.clone();
  x.transpose(0, 1)[-1].fill_(7);
  x.view({6}).chunk(6)[0].fill_(1);
  EXPECT_VALUES(x, tensor({{1, 0, 7}, {0, 0, 7}}));
  EXPECT_VALUES(copy, zeros({2, 3}));
}

TEST(InPlace, ComputesEachWrite) {
  const Tensor x = tensor({{1, 2}, {3, 4}});
  const Tensor row = tensor({1, 2});
  EXPECT_VALUES(x.add_(row, 2).sub_(1), tensor({{2, 5}, {4, 7}}));
  EXPECT_VALUES(x.mul_(row).div_(2).sub_(row), tensor({{0, 3}, {1, 5}}));
  EXPECT_VALUES(x.div_(row).mul_(2).add_(1), tensor({{1, 4}, {3, 6}}));
  EXPECT_VALUES(x.lerp_(row, 0.25).clamp_(2, 4), tensor({{2, 3.5}, {2.5, 4}}));
  EXPECT_VALUES(x.copy_(arange(2)), tensor({{0, 1}, {0, 1}}));
  EXPECT_VALUES(arange(3).add_(1).clamp_({}, 2), tensor({1, 2, 2}, integers));
}

TEST(InPlace, ReadsAnOverlappingSourceAsItWas) {
  const Tensor line = tensor({1, 2, 3, 4});
  EXPECT_VALUES(line.slice(0, 1).add_(line.slice(0, 0, 3)), tensor({3, 5, 7}));
  EXPECT_VALUES(line.slice(0, 1).copy_(line.slice(0, 0, 3)), tensor({1, 3, 5}));
  const Tensor square = tensor({{1, 2}, {3, 4}});
  EXPECT_VALUES(square.sub_(square.transpose(0, 1)), tensor({{0, -1}, {1, 0}}));
}

TEST(InPlace, EveryWriteRaisesTheVersionOfAllViews) {
  const Tensor x = ones({2});
  const Tensor one = tensor(1);
  const uint64_t before = x.array().version();
  x[0].copy_(one)
      .zero_()
      .add_(one)
      .sub_(1)
      .mul_(one)
      .div_(2)
      .lerp_(one, 1)
      .clamp_(0)
      .normal_()
      .uniform_();
  EXPECT_EQ(x.array().version(), before + 10);
}

TEST(InPlace, NeverLosesAGradient) {
  const Tensor x = ones({2}).requires_grad_();
  const Tensor buffer = zeros({2});
  const Tape tape;
  const Tensor y = x * 2;
  EXPECT_ERROR(y.add_(1), "add_", "result of a recorded op");
  EXPECT_ERROR(buffer.copy_(y), "copy_", "gradient would be lost");
  EXPECT_ERROR(buffer.lerp_(y, 0.5), "lerp_", "gradient would be lost");
  EXPECT_VALUES(buffer.add_(y.detach()), tensor({2, 2}));
  const NoGrad paused;
  EXPECT_VALUES(buffer.add_(y), tensor({4, 4}));
}

TEST(Arithmetic, DividingByANumberRoundsOnce) {
  for (const Dtype dtype : {float32, float64}) {
    const Tensor counts = arange(200, {.dtype = dtype});
    for (const double divisor : {41, 49}) {
      EXPECT_VALUES(counts * divisor / divisor, counts);
      EXPECT_VALUES((counts * divisor).div_(divisor), counts);
    }
  }
}

TEST(Arithmetic, LerpNamesItselfInErrors) {
  EXPECT_ERROR(lerp(ones({2}), ones({2}), arange(2)), "lerp", "the weight", "int64");
  EXPECT_ERROR(lerp(ones({2}), Tensor(), ones({2})), "lerp", "absent");
  EXPECT_VALUES(addcmul(tensor({1, 2}), tensor({{3}, {4}}), tensor({5, 6})),
                tensor({{16, 20}, {21, 26}}));
  EXPECT_ERROR(addcmul(ones({2}), ones({2}), ones({3})), "addcmul", "do not broadcast");
  EXPECT_ERROR(addcmul(ones({2}), ones({2}), arange(2)), "addcmul", "int64");
}

TEST(Comparisons, GiveMasks) {
  const Tensor x = tensor({1, 2, NAN});
  EXPECT_VALUES(x < 2, tensor({1, 0, 0}, bytes));
  EXPECT_VALUES(x >= 2, tensor({0, 1, 0}, bytes));
  EXPECT_VALUES(1 < x, tensor({0, 1, 0}, bytes));
  EXPECT_VALUES(x != tensor(2), tensor({1, 0, 1}, bytes));
  EXPECT_VALUES(x <= tensor({1, 2}, {2, 1}), tensor({{1, 0, 0}, {1, 1, 0}}, bytes));
  EXPECT_VALUES(arange(3) > 0.5, tensor({0, 1, 1}, bytes));
  EXPECT_VALUES(isfinite(tensor({1, -INFINITY, NAN})), tensor({1, 0, 0}, bytes));
  EXPECT_VALUES(where(isfinite(x), x, -1), tensor({1, 2, -1}));
  EXPECT_VALUES((x > 0).sum(), tensor(2, integers));
}

TEST(EqualAndAllclose, CompareShapesAndEveryElement) {
  EXPECT_TRUE(equal(tensor({1, 2}), tensor({1, 2})));
  EXPECT_FALSE(equal(tensor({1, 1}), tensor({1})));
  EXPECT_FALSE(equal(tensor(std::vector{INT64_MAX}), tensor(std::vector{INT64_MAX - 1})));
  EXPECT_TRUE(allclose(tensor({100, INFINITY}), tensor({100.0005, INFINITY})));
  EXPECT_FALSE(allclose(tensor({100}), tensor({100.01})));
  EXPECT_FALSE(allclose(tensor({1}), tensor({INFINITY})));
  EXPECT_FALSE(allclose(tensor({NAN}), tensor({NAN})));
}

}  // namespace
}  // namespace tapegrad
