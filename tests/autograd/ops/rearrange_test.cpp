// Ops that only move, choose or hide values.

#include <cmath>

#include "support/errors.h"
#include "support/values.h"
#include "tapegrad/autograd/ops.h"
#include "tapegrad/autograd/tape.h"

namespace tapegrad {
namespace {

using test::holds;
using test::integers;
using test::leaf;

TEST(Roll, WrapsAroundEitherWay) {
  const Tensor x = tensor({{1, 2, 3}, {4, 5, 6}});
  EXPECT_VALUES(roll(x, 1, 1), tensor({{3, 1, 2}, {6, 4, 5}}));
  EXPECT_VALUES(roll(x, {-4, 1}, {-1, 0}), tensor({{5, 6, 4}, {2, 3, 1}}));
  EXPECT_VALUES(roll(x, 0, 0), x);
  EXPECT_VALUES(roll(ones({0}), 3, 0), ones({0}));
  EXPECT_ERROR(roll(x, {1, 1}, 0), "roll", "(1, 1)", "(0)");
  EXPECT_ERROR(roll(x, 1, 2), "roll", "dimension 2");
}

TEST(Unbind, GivesEachEntry) {
  const Pieces columns = unbind(tensor({{1, 2, 3}}), -1);
  ASSERT_EQ(columns.size(), 3);
  EXPECT_VALUES(columns[2], tensor({3}));
  EXPECT_TRUE(unbind(ones({0, 2})).empty());
  EXPECT_ERROR(unbind(tensor(1)), "unbind", "dimension 0");
}

TEST(Masks, HideTrianglesAndChosenValues) {
  const Tensor x = tensor({{1, 2, INFINITY}, {4, 5, 6}});
  EXPECT_VALUES(tril(x), tensor({{1, 0, 0}, {4, 5, 0}}));
  EXPECT_VALUES(triu(x, 1), tensor({{0, 2, INFINITY}, {0, 0, 6}}));
  EXPECT_VALUES(tril(x.to(uint8), -1), tensor({{0, 0, 0}, {4, 0, 0}}, {.dtype = uint8}));
  EXPECT_VALUES(masked_fill(x, x[0] > 1, -1), tensor({{1, -1, -1}, {4, -1, -1}}));
  EXPECT_ERROR(triu(x[0]), "triu", "(..., rows, columns)", "(3)");
  EXPECT_ERROR(masked_fill(x[0], x > 1, 0), "masked_fill", "(2, 3)", "(3)");
  EXPECT_ERROR(masked_fill(x, x, 0), "masked_fill", "uint8", "float32");
}

TEST(Sort, KeepsTiesInOrderAndTakesNanAsTheLargest) {
  const Tensor x = tensor({2, NAN, 0, -0.0, -INFINITY, 2, -NAN, INFINITY, -1});
  EXPECT_TRUE(holds(argsort(x), {4, 8, 2, 3, 0, 5, 7, 1, 6}));
  EXPECT_TRUE(holds(argsort(x, 0, true), {1, 6, 7, 0, 5, 2, 3, 8, 4}));
  EXPECT_TRUE(holds(topk(x, 4).indices, {1, 6, 7, 0}));
  EXPECT_VALUES(topk(x, 3, 0, false).values, tensor({-INFINITY, -1, 0}));
  EXPECT_VALUES(sort(tensor({{3, 1}, {2, 4}}), 0).values, tensor({{2, 1}, {3, 4}}));
  EXPECT_TRUE(holds(topk(pad(ones({3}), {90, 7}), 5).indices, {90, 91, 92, 0, 1}));
}

TEST(Sort, TellsAllIntegersApart) {
  const Tensor x = tensor(std::vector<int64_t>{INT64_MAX, INT64_MIN, INT64_MAX - 1});
  EXPECT_TRUE(holds(argsort(x), {1, 2, 0}));
  EXPECT_TRUE(holds(argsort(x, 0, true), {0, 2, 1}));
}

TEST(Sort, RefusesAMissingDimensionAndTooLargeAK) {
  EXPECT_EQ(topk(ones({2, 3}), 0).values.shape(), (Shape{2, 0}));
  EXPECT_ERROR(topk(ones({2, 3}), 4), "topk", "from 0 to the 3", "is 4");
  EXPECT_ERROR(topk(ones({2, 3}), -1), "topk", "is -1");
  EXPECT_ERROR(sort(ones({2}), 1), "sort", "dimension 1");
  EXPECT_ERROR(argsort(Tensor()), "argsort", "absent");
}

TEST(Scatter, TheLastValueForAPlaceStaysAndAloneGetsItsGradient) {
  const Tensor x = leaf({1, 2, 3});
  const Tensor source = leaf({10, 20, 30, 40});
  const Tensor index = tensor({2, 0, 2}, integers);
  Tape tape;
  const Tensor y = scatter(x, 0, index, source);
  tape.backward(y, {.gradient = tensor({5, 6, 7})});
  EXPECT_TRUE(holds(y, {20, 2, 30}));
  EXPECT_TRUE(holds(x.grad(), {0, 6, 0}));
  EXPECT_TRUE(holds(source.grad(), {0, 5, 7, 0}));
  EXPECT_TRUE(holds(scatter_add(x, 0, index, source), {21, 2, 43}));
}

TEST(Scatter, TakesANumberAndCountsIntegers) {
  const Tensor index = tensor({{1, 1}}, integers);
  const Tensor x = zeros({2, 2}, integers);
  EXPECT_TRUE(holds(scatter(x, -1, index, 7), {0, 7, 0, 0}));
  EXPECT_VALUES(scatter_add(x, 1, index, ones_like(index)), tensor({{0, 2}, {0, 0}}, integers));
}

TEST(Scatter, RefusesAnIndexThatDoesNotFit) {
  const Tensor x = ones({2, 2});
  const Tensor index = zeros({2, 2}, integers);
  EXPECT_ERROR(scatter(x, 0, index + 2, x), "scatter", "from 0 to 1", "is 2");
  EXPECT_ERROR(scatter_add(x, 0, index - 1, x), "scatter_add", "is -1");
  EXPECT_ERROR(scatter(x, 0, x, x), "scatter", "int64");
  EXPECT_ERROR(scatter(x, 0, index, x[0]), "scatter", "(2, 2)", "the source (2)");
  EXPECT_ERROR(scatter_add(ones({2, 1}), 0, index, x), "scatter_add", "x (2, 1)");
  EXPECT_ERROR(scatter(x, 0, index, x.to(float64)), "scatter", "float32", "float64");
}

}  // namespace
}  // namespace tapegrad
