#include "tapegrad/data/loader.h"

#include <gtest/gtest.h>

#include <algorithm>
#include <map>
#include <set>

#include "core/check.h"
#include "support/errors.h"
#include "tapegrad/autograd/ops.h"

namespace tapegrad::train {
namespace {

using Indices = std::vector<int64_t>;

/// Each item is one random 64-bit number, in four pieces.
class Numbers : public Dataset {
 public:
  explicit Numbers(int64_t size, int64_t damaged = -1) : size_(size), damaged_(damaged) {}
  int64_t size() const override { return size_; }
  Shape item_shape() const override { return {4}; }
  void read(int64_t index, Random& random, std::span<float> item) const override {
    require(index != damaged_, "item {} is damaged", index);
    const uint64_t bits = random.next().bits(0);
    for (size_t i = 0; i < 4; ++i) item[i] = static_cast<float>((bits >> (16 * i)) & 0xFFFFU);
  }
  std::vector<std::string> classes() const override { return {"even", "odd"}; }
  int64_t label(int64_t index) const override { return index % 2; }

 private:
  int64_t size_;
  int64_t damaged_;
};

Indices one_loop(Loader& loader) {
  Indices all;
  for (const auto& batch : loader)
    all.insert(all.end(), batch.indices.begin(), batch.indices.end());
  return all;
}

TEST(Loader, EachEpochHasEveryItemOnceInANewOrder) {
  Loader loader(Numbers(10), {.batch_size = 2});
  const Indices first = one_loop(loader);
  const Indices second = one_loop(loader);
  EXPECT_NE(first, second);
  EXPECT_TRUE(std::ranges::is_permutation(first, Indices{0, 1, 2, 3, 4, 5, 6, 7, 8, 9}));
  EXPECT_TRUE(std::ranges::is_permutation(first, second));
  Loader other(Numbers(10), {.batch_size = 2, .seed = 1});
  EXPECT_NE(one_loop(other), first);
}

TEST(Loader, AMisspeltNameIsAnErrorThoughTheBatchIsNotConst) {
  EXPECT_ERROR(Loader(Numbers(3), {.batch_size = 3}).next()["lables"], "no tensor \"lables\"");
}

TEST(Loader, EveryOrderIsAboutAsLikely) {
  const Loader loader(Numbers(3), {.batch_size = 3});
  std::map<Indices, int> counts;
  for (int epoch = 0; epoch < 1200; ++epoch) ++counts[loader.batch(epoch).indices];
  ASSERT_EQ(counts.size(), 6);
  for (const auto& [order, count] : counts) EXPECT_NEAR(count, 200, 50);
}

TEST(Loader, ResumingKeepsTheShuffle) {
  for (const int64_t saved_at : {5, 7}) {
    Loader unbroken(Numbers(10), {.batch_size = 2, .seed = 3, .steps = 15});
    Loader resumed(Numbers(10), {.batch_size = 2, .seed = 3});
    resumed.next();
    resumed.seek(saved_at);
    for (const Batch& wanted : unbroken) {
      if (wanted.step < saved_at) continue;
      const Batch got = resumed.next();
      EXPECT_EQ(got.indices, wanted.indices);
      EXPECT_EQ(got.images.to_vector<float>(), wanted.images.to_vector<float>());
    }
  }
}

TEST(Loader, WorkersDoNotShareASeed) {
  const auto draws = [](int workers) {
    std::vector<std::vector<float>> all;
    Loader loader(Numbers(8), {.batch_size = 1, .steps = 16, .workers = workers});
    for (const Batch& batch : loader) all.push_back(batch.clips.to_vector<float>());
    return all;
  };
  const auto four = draws(4);
  EXPECT_EQ(std::set(four.begin(), four.end()).size(), 16);
  EXPECT_EQ(draws(1), four);
  EXPECT_EQ(draws(0), four);
}

TEST(Loader, PartsAddUpToABatchThatIsLargerThanTheData) {
  const Batch whole = Loader(Numbers(3), {.batch_size = 8}).batch(1);
  Loader process(Numbers(3), {.batch_size = 8, .part = {.first = 5, .count = 2}});
  process.seek(1);
  const Batch part = process.next();
  EXPECT_EQ(part.images.to_vector<float>(), whole.images.narrow(0, 5, 2).to_vector<float>());
  EXPECT_EQ(part.labels.to_vector<int64_t>(),
            (Indices{whole.indices[5] % 2, whole.indices[6] % 2}));
  EXPECT_ERROR(process.batch(0, {.first = 5, .count = 4}), "Loader", "batch of 8");
}

TEST(Loader, UnshuffledTheLastBatchIsShort) {
  Loader loader(Numbers(5), {.batch_size = 3, .shuffle = false});
  EXPECT_EQ(one_loop(loader), (Indices{0, 1, 2, 3, 4}));
  EXPECT_EQ(one_loop(loader), (Indices{0, 1, 2, 3, 4}));
}

TEST(Loader, ErrorsReachTheCallerAtTheirStep) {
  Loader loader(Numbers(4, 1), {.batch_size = 1, .shuffle = false});
  EXPECT_EQ(loader.next().step, 0);
  EXPECT_ERROR(loader.next(), "item 1 is damaged");
  EXPECT_ERROR(Loader(Numbers(0)), "no items");
  EXPECT_ERROR(Loader(Numbers(1), {.batch_size = 0}), "batch_size");
}

}  // namespace
}  // namespace tapegrad::train
