#include "tapegrad/core/memory.h"

#include <algorithm>
#include <cmath>
#include <cstring>
#include <thread>
#include <vector>

#include "core/allocator.h"
#include "support/errors.h"
#include "support/memory_reuse.h"
#include "tapegrad/core/array.h"

namespace tapegrad {
namespace {

class Memory : public testing::Test {
  test::ReuseMode caching_{MemoryReuse::cache};
};

Array bytes(int64_t count) { return Array::empty({count}, uint8); }

TEST_F(Memory, IsAlignedForVectors) {
  for (const int64_t size : {0, 1, 65, 1000, 3 << 20}) {
    EXPECT_EQ(reinterpret_cast<uintptr_t>(bytes(size).bytes()) % 64, 0) << size;
  }
}

TEST_F(Memory, AsksTheSystemForNothingInARepeatedStep) {
  const auto step = [] {
    std::vector<Array> held;
    for (const int64_t size : {100, 5000, 100, 2 << 20, 300'000}) held.push_back(bytes(size));
  };
  step();
  const int64_t before = memory_stats().system_allocations;
  step();
  EXPECT_EQ(memory_stats().system_allocations, before);
}

TEST_F(Memory, StatisticsFollowUse) {
  const int64_t before = memory_stats().in_use;
  reset_peak_memory();
  Array x = bytes(2 << 20);
  EXPECT_EQ(memory_stats().in_use, before + (2 << 20));
  x = {};
  EXPECT_EQ(memory_stats().in_use, before);
  EXPECT_EQ(memory_stats().peak, before + (2 << 20));
  EXPECT_EQ(memory_stats().cached, 2 << 20);
  release_cached_memory();
  EXPECT_EQ(memory_stats().cached, 0);
}

TEST_F(Memory, LargeBlocksAreSplitAndJoined) {
  bytes(8 << 20);
  const int64_t before = memory_stats().system_allocations;
  std::vector<Array> parts;
  for (const int64_t size : {1 << 20, 4 << 20, 1 << 19, 5 << 19}) {
    parts.push_back(bytes(size));
    std::memset(parts.back().bytes(), static_cast<int>(parts.size()), size);
  }
  EXPECT_EQ(memory_stats().cached, 0);
  for (const int i : {1, 3, 0, 2}) {
    EXPECT_EQ(parts[i].data<uint8_t>()[0], i + 1);
    EXPECT_EQ(parts[i].data<uint8_t>()[parts[i].numel() - 1], i + 1);
    parts[i] = {};
  }
  bytes(8 << 20);
  EXPECT_EQ(memory_stats().system_allocations, before);
}

TEST_F(Memory, ReleasingTheCacheSparesANeighbourInUse) {
  bytes(4 << 20);
  Array first = bytes(300'000);
  const Array second = bytes(300'000);
  std::memset(second.bytes(), 7, second.numel());
  first = {};
  release_cached_memory();
  EXPECT_EQ(memory_stats().cached, 0);
  EXPECT_EQ(std::count(second.data<uint8_t>(), second.data<uint8_t>() + 300'000, 7), 300'000);
}

TEST_F(Memory, ScratchStaysWithItsThreadAndGrowsInPlaceOfTheOld) {
  const auto borrow = [](int64_t size, int thread) {
    const Block block = allocator(cpu).allocate(size, thread);
    allocator(cpu).release(block);
    return block.data;
  };
  const std::byte* own = borrow(4096, 0);
  EXPECT_NE(borrow(4096, 1), own);
  EXPECT_NE(bytes(4096).bytes(), own);
  EXPECT_EQ(borrow(100, 0), own);
  const int64_t before = memory_stats().cached;
  borrow(8192, 0);
  EXPECT_EQ(memory_stats().cached, before + 4096);
}

TEST_F(Memory, ChangingSizesDoNotFillTheCache) {
  reset_peak_memory();
  for (int64_t size = 1000; size < 50'000'000; size += size / 10) bytes(size);
  EXPECT_LE(memory_stats().cached, 3 * memory_stats().peak);
}

TEST_F(Memory, ReuseCanBeTurnedOffOrPoisoned) {
  set_memory_reuse(MemoryReuse::none);
  bytes(100);
  EXPECT_EQ(memory_stats().cached, 0);

  set_memory_reuse(MemoryReuse::fill_with_nan);
  for (int round = 0; round < 2; ++round) {
    const Array x = Array::empty({10});
    EXPECT_TRUE(std::isnan(x.data<float>()[9]));
    x.data<float>()[9] = 1;
  }
}

TEST_F(Memory, RunningOutIsAnErrorThatLosesNothing) {
  const int64_t before = memory_stats().in_use;
  EXPECT_ERROR(bytes(int64_t{1} << 50), "out of memory", "1125899906.8 MB", "free");
  EXPECT_ERROR(Array::empty({(int64_t{1} << 58) - 1}, float64), "out of memory");
  EXPECT_EQ(memory_stats().in_use, before);
  EXPECT_TRUE(bytes(100).defined());
}

TEST_F(Memory, ThreadsNeverShareABlock) {
  const int64_t before = memory_stats().in_use;
  std::vector<std::jthread> threads;
  threads.reserve(4);
  for (int64_t id = 0; id < 4; ++id) {
    threads.emplace_back([id] {
      for (int round = 0; round < 200; ++round) {
        const Array x = Array::empty({8}, int64);
        *x.data<int64_t>() = id;
        const Array other = Array::empty({8}, int64);
        *other.data<int64_t>() = -1;
        ASSERT_EQ(*x.data<int64_t>(), id);
      }
    });
  }
  threads.clear();
  EXPECT_EQ(memory_stats().in_use, before);
}

}  // namespace
}  // namespace tapegrad
