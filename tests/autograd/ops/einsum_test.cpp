#include "support/errors.h"
#include "support/values.h"
#include "tapegrad/autograd/ops.h"

namespace tapegrad {
namespace {

TEST(Einsum, MultipliesSumsAndTakesDiagonals) {
  const Tensor a = tensor({{1, 2}, {3, 4}});
  const Tensor b = tensor({{1, 0}, {1, 1}, {0, 10}});
  const Tensor v = tensor({1, 10});
  EXPECT_VALUES(einsum("ab,cb->ca", {a, b}), tensor({{1, 3}, {3, 7}, {20, 40}}));
  EXPECT_VALUES(einsum("i, j -> ji", {v, a[0]}), tensor({{1, 10}, {2, 20}}));
  EXPECT_VALUES(einsum("ij,ij->i", {a, a}), tensor({5, 25}));
  EXPECT_VALUES(einsum("i,ij,j->", {v, a, v}), tensor(451));
  EXPECT_VALUES(einsum("ii->i", {a}), tensor({1, 4}));
  EXPECT_VALUES(einsum("ijii->ji", {arange(16.0).view({2, 2, 2, 2})}), tensor({{0, 11}, {4, 15}}));
  EXPECT_VALUES(einsum(",i->i", {tensor(2), v}), tensor({2, 20}));
  EXPECT_VALUES(einsum("ij,jk", {ones({1, 0}), ones({0, 2})}), zeros({1, 2}));
}

TEST(Einsum, AnImplicitResultHasTheSingleLettersInOrder) {
  const Tensor a = tensor({{1, 2}, {3, 4}});
  EXPECT_VALUES(einsum("ba", {a}), a.transpose(0, 1));
  EXPECT_VALUES(einsum("aB", {a}), a.transpose(0, 1));
  EXPECT_VALUES(einsum("ii", {a}), tensor(5));
  EXPECT_VALUES(einsum("a...", {a}), a.transpose(0, 1));
}

TEST(Einsum, BroadcastsEllipsesAndSizesOfOne) {
  const Tensor a = randn({2, 1, 3, 4});
  const Tensor b = randn({5, 4, 2});
  EXPECT_VALUES(einsum("...ij,...jk->...ik", {a, b}), matmul(a, b), 1e-5);
  EXPECT_VALUES(einsum("...j->j", {a}), a.sum({0, 1, 2}), 1e-5);
  EXPECT_VALUES(einsum("ij,j->i", {tensor({{1}, {2}}), tensor({1, 10})}), tensor({11, 22}));
}

TEST(Einsum, ChoosesAnOrderThatKeepsItsProductsSmall) {
  // From left to right, this would take 4 TB.
  const Tensor v = ones({1 << 20});
  EXPECT_EQ(einsum("i,j,i,j->", {v, v, v, v}).item(), 0x1p40);
}

TEST(Einsum, SaysWhatIsWrongWithAnEquation) {
  const Tensor x = ones({2, 3});
  EXPECT_ERROR(einsum("ij,jk", {x}), "einsum", "\"ij,jk\"", "2 operands", "got 1");
  EXPECT_ERROR(einsum("", {}), "einsum", "got 0");
  EXPECT_ERROR(einsum("ij,jk", {x, x}), "\"j\" has the size 3, but 2", "(2, 3)");
  EXPECT_ERROR(einsum("ii", {ones({1, 3})}), "\"i\" has the size 1, but 3");
  EXPECT_ERROR(einsum("...,...", {x, ones({2})}), "\"...\" has the size 3, but 2");
  EXPECT_ERROR(einsum("i", {x}), "2 dimensions", "(2, 3)");
  EXPECT_ERROR(einsum("ijk...", {x}), "2 dimensions");
  EXPECT_ERROR(einsum("i1", {x}), "letters", "\"i1\"");
  EXPECT_ERROR(einsum("......", {x}), "at most one");
  EXPECT_ERROR(einsum("ij->i->j", {x}), "letters");
  EXPECT_ERROR(einsum("ij->k", {x}), "\"k\", but no operand");
  EXPECT_ERROR(einsum("ij->ii", {x}), "\"i\" twice");
  EXPECT_ERROR(einsum("ij,ij", {x, x.to(float64)}), "einsum", "float32", "float64");
  EXPECT_ERROR(einsum("ij,ij", {x, {}}), "einsum", "absent");
}

}  // namespace
}  // namespace tapegrad
