// Shapes that reach the ways of sharing sums, products and attention between many threads.

#include <gtest/gtest.h>

#include <functional>

#include "support/memory_reuse.h"
#include "support/values.h"
#include "tapegrad/autograd/ops.h"
#include "tapegrad/autograd/tape.h"
#include "tapegrad/core/threads.h"
#include "tapegrad/kernels/dispatch.h"

namespace tapegrad {
namespace {

using Tensors = std::vector<Tensor>;
using Op = std::function<Tensor(const Tensors&)>;

class SharedWork : public testing::Test {
 protected:
  void TearDown() override { set_num_threads(0); }

  static Tensors result_and_gradients(const Op& op, const std::vector<Shape>& shapes) {
    Random random(1);
    Tensors inputs;
    for (const Shape& shape : shapes) inputs.push_back(randn(shape, random).requires_grad_());
    Tape tape;
    const Tensor y = op(inputs);
    Tensors all = tape.grad(y, inputs, {.gradient = randn(y.shape(), random)});
    all.push_back(y.detach());
    return all;
  }

  static void expect_as_portable(const Op& op, const std::vector<Shape>& shapes) {
    const test::ReuseMode poisoned(MemoryReuse::fill_with_nan);
    const Tensors expected = [&] {
      const kernels::PortableOnly portable;
      return result_and_gradients(op, shapes);
    }();
    for (const int threads : {1, 3, 16}) {
      SCOPED_TRACE(threads);
      set_num_threads(threads);
      const Tensors got = result_and_gradients(op, shapes);
      for (size_t i = 0; i < got.size(); ++i) {
        EXPECT_VALUES(got[i], expected[i], 1e-5 * amax(expected[i].abs()).item());
      }
    }
  }

  static Tensor attend(const Tensors& in) {
    return scaled_dot_product_attention(in[0], in[1], in[2]);
  }
};

TEST_F(SharedWork, AttentionWithFewerHeadsThanThreadsMatchesPortable) {
  expect_as_portable(attend, {{1, 2, 250, 20}, {1, 2, 131, 20}, {1, 2, 131, 9}});
}

TEST_F(SharedWork, AttentionWithOneHeadCopiesItsKeysOnlyOnce) {
  const Tensor queries = randn({1, 1, 16 * 48, 64});
  const Tensor keys = randn({1, 1, 2048, 64});
  set_num_threads(16);
  release_cached_memory();
  reset_peak_memory();
  const int64_t before = memory_stats().in_use;
  attend({queries, keys, keys});
  const int64_t scores = int64_t{16} * 48 * 2048;
  EXPECT_LT(memory_stats().peak - before, 4 * (scores + (8 * keys.numel())));
}

TEST_F(SharedWork, AProductThatIsFarDeeperThanHighMatchesPortable) {
  expect_as_portable([](const Tensors& in) { return linear(in[0], in[1]); },
                     {{9001, 70}, {33, 70}});
}

TEST_F(SharedWork, SumsOfWideRowsMatchPortable) {
  const Op mean_of_rows = [](const Tensors& in) { return mean(in[0], 0); };
  for (const int64_t rows : {3, 17, 70, 600}) expect_as_portable(mean_of_rows, {{rows, 2501}});
  expect_as_portable([](const Tensors& in) { return sum(in[0].narrow(2, 1, 37), 0); },
                     {{5, 30, 40}});
}

TEST_F(SharedWork, MeanOfFewHugeValuesIsFinite) {
  EXPECT_FLOAT_EQ(amax(mean(full({2, 1024}, 3e38), 0)).item(), 3e38F);
}

}  // namespace
}  // namespace tapegrad
