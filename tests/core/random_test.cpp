#include <gtest/gtest.h>

#include <cmath>
#include <set>
#include <thread>

#include "tapegrad/core/random.h"

namespace tapegrad {
namespace {

using Words = std::array<uint32_t, 4>;

Words philox(const Words& counter, uint64_t key0, uint64_t key1) {
  const Draw draw{.seed = (key1 << 32U) | key0, .step = counter[3], .number = counter[2]};
  return draw.block((uint64_t{counter[1]} << 32U) | counter[0]);
}

// The known answers that Random123 (Salmon, Moraes, Dror and Shaw) publishes for Philox 4x32-10.
TEST(Random, GivesThePublishedAnswersOfPhilox) {
  EXPECT_EQ(philox({0, 0, 0, 0}, 0, 0), (Words{0x6627e8d5, 0xe169c58d, 0xbc57ac4c, 0x9b00dbd8}));
  EXPECT_EQ(philox({~0U, ~0U, ~0U, ~0U}, ~0U, ~0U),
            (Words{0x408f276d, 0x41c83b0e, 0xa20bc7c6, 0x6d5451fd}));
  EXPECT_EQ(philox({0x243f6a88, 0x85a308d3, 0x13198a2e, 0x03707344}, 0xa4093822, 0x299f31d0),
            (Words{0xd16cfe09, 0x94fdcceb, 0x5001e420, 0x24126ea1}));
}

TEST(Random, DependsOnEveryPartOfItsKey) {
  std::set<uint64_t> seen = {Draw().bits(0)};
  for (const uint64_t value : {uint64_t{1}, uint64_t{1} << 32U, uint64_t{3} << 40U}) {
    EXPECT_TRUE(seen.insert(Draw{.seed = value}.bits(0)).second);
    EXPECT_TRUE(seen.insert(Draw{.step = value + 1}.bits(0)).second);
    EXPECT_TRUE(seen.insert(Draw{.number = value}.bits(0)).second);
    EXPECT_TRUE(seen.insert(Draw().bits(value)).second);
  }
}

TEST(Random, ACopyOrASeekRepeatsDraws) {
  Random random(5);
  random.seek(3);
  Random copy = random;
  const uint64_t first = random.next().bits(0);
  EXPECT_NE(random.next().bits(0), first);
  EXPECT_EQ(copy.next().bits(0), first);
  random.seek(3, 16);
  const Draw again = random.next();
  EXPECT_EQ(again.bits(0), first);
  EXPECT_EQ(again.first_sample, 16);
}

TEST(Random, EachThreadHasItsOwnDefaultWhichFollowsTheMainSeed) {
  const auto seeds_after = [](uint64_t seed) {
    manual_seed(seed);
    std::array<uint64_t, 2> seeds = {};
    for (uint64_t& own : seeds) {
      std::thread([&] {
        own = default_random().seed();
        manual_seed(99);
      }).join();
    }
    EXPECT_EQ(default_random().seed(), seed);
    return seeds;
  };
  const auto seeds = seeds_after(7);
  EXPECT_NE(seeds[0], 7);
  EXPECT_NE(seeds[0], seeds[1]);
  EXPECT_EQ(seeds_after(7), seeds);
  EXPECT_NE(seeds_after(8), seeds);
}

TEST(Random, UniformFillsItsRangeEvenly) {
  std::array<int, 10> counts{};
  for (int i = 0; i < 20'000; ++i) ++counts.at(static_cast<size_t>(10 * Draw().uniform(i)));
  for (const int count : counts) EXPECT_NEAR(count, 2000, 4 * std::sqrt(2000 * 0.9));
}

}  // namespace
}  // namespace tapegrad
