// The launch primitives, through ops whose results on small integers are exact in any order.

#include "cuda/gpu.h"
#include "tapegrad/autograd/ops.h"

namespace tapegrad::test {
namespace {

/// Rows that are few and long, many and short, and on either side of each size that matters.
const std::vector<Shape> shapes = {{1, 1},      {1, 5},   {3, 32},    {3, 33},     {2, 511},
                                   {2, 512},    {5, 513}, {17, 1100}, {1, 16385},  {3, 40001},
                                   {1, 270001}, {513, 3}, {4097, 9},  {140000, 2}, {600, 130},
                                   {0, 7},      {7, 0}};

class Primitives : public GpuTest {
 protected:
  /// `op` works along dimension 1, which lies in memory first as rows and then as columns.
  static void expect_as_on_cpu(Tensor (*op)(const Tensor& x), bool takes_empty_rows = true) {
    for (const Shape& shape : shapes) {
      if (shape[1] == 0 && !takes_empty_rows) continue;
      const Tensor rows = randint(-8, 9, shape).to(float32);
      const Tensor columns = rows.transpose(0, 1).contiguous().transpose(0, 1);
      const std::vector<float> expected = op(rows).to_vector();
      EXPECT_TRUE(op(rows.to(cuda)).to_vector() == expected) << "rows of " << shape;
      EXPECT_TRUE(op(columns.to(cuda)).to_vector() == expected) << "columns of " << shape;
    }
  }
};

TEST_F(Primitives, ForEachVisitsEveryElementOnce) {
  expect_as_on_cpu([](const Tensor& x) { return x.clone().add_(1); });
}

TEST_F(Primitives, SumsRowsOfEveryShape) {
  expect_as_on_cpu([](const Tensor& x) { return sum(x, 1); });
}

TEST_F(Primitives, ReducesWithAnyValueAndKeepsTheFirstMaximum) {
  expect_as_on_cpu([](const Tensor& x) { return argmax(x, 1); }, false);
}

TEST_F(Primitives, ScansRowsOfEveryShape) {
  expect_as_on_cpu([](const Tensor& x) { return cumsum(x, 1); });
  expect_as_on_cpu([](const Tensor& x) { return cumsum(x.to(float64), 1); });
}

TEST_F(Primitives, SortsLongRowsAndKeepsTiesInOrder) {
  for (const int64_t length : {1, 2, 512, 1100}) {
    const Tensor x = randint(-8, 9, {3, length});
    EXPECT_TRUE(equal(argsort(x.to(cuda), 1, true), argsort(x, 1, true))) << length;
  }
}

TEST_F(Primitives, LongSumsInFloatStayAccurateAndRepeat) {
  const Tensor x = rand({1'000'000}) + 100;
  const Tensor there = x.to(cuda);
  const double exact = sum(x.to(float64)).item();
  EXPECT_NEAR(sum(there).item(), exact, 1e-6 * exact);
  EXPECT_EQ(sum(there).item(), sum(there).item());
}

}  // namespace
}  // namespace tapegrad::test
