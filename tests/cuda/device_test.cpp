// Finding the GPU, its memory, transfers, and the errors that it reports late.

#include <fmt/core.h>

#include <cstdlib>
#include <thread>

#include "cuda/gpu.h"
#include "support/errors.h"
#include "support/memory_reuse.h"
#include "tapegrad/autograd/ops.h"
#include "tapegrad/autograd/tape.h"
#include "tapegrad/core/memory.h"

namespace tapegrad::test {
namespace {

TEST(WithoutGpu, CudaIsAClearErrorAndTheCpuIsBest) {
  if (cuda_available()) GTEST_SKIP() << "there is a GPU";
  EXPECT_EQ(best_device(), cpu);
  EXPECT_ERROR(zeros({1}, there), "cuda is not available: ");
  EXPECT_ERROR(ones({1}).to(cuda), "cuda is not available: ");
  EXPECT_ERROR(device_name(cuda), "cuda is not available: ");
  EXPECT_ERROR(memory_stats(cuda), "cuda is not available: ");
}

// scripts/gpu-check reads this line, which holds the GPU's name or why there is none.
TEST(Device, HasANameExactlyWhenTheGpuIsBest) {
  try {
    fmt::print("device: {}\n", device_name(cuda));
    EXPECT_EQ(best_device(), cuda);
  } catch (const Error& error) {
    fmt::print("device: {}\n", error.what());
    EXPECT_EQ(best_device(), cpu);
  }
}

using Runtime = GpuTest;

TEST_F(Runtime, TransfersConvertBroadcastAndReorder) {
  const Tensor x = arange(24.0).reshape({2, 3, 4});
  const Tensor target = zeros({2, 3, 8}, {.dtype = float16, .device = cuda}).slice(2, 1, 8, 2);
  target.copy_(x.permute({2, 0, 1}).contiguous().permute({1, 2, 0}));
  EXPECT_EQ(target.to_vector(), x.to_vector());
  target.copy_(tensor({7, 8, 9}, {3, 1}, {.dtype = int64}));
  EXPECT_EQ(target.to_vector(), tensor({7, 8, 9}, {3, 1}).expand({2, 3, 4}).to_vector());
  EXPECT_EQ(zeros({0, 3}).to(cuda).to(cpu).shape(), (Shape{0, 3}));
}

TEST_F(Runtime, AnUploadHasItsOwnCopyOfTheHostsData) {
  // More uploads than there are staging blocks, the last of them several blocks long.
  std::vector<Tensor> uploaded;
  for (int i = 0; i < 40; ++i) {
    const Tensor source = full({i < 39 ? 5 : 600'001}, i);
    uploaded.push_back(source.to(cuda));
    source.fill_(-1);
  }
  for (int i = 0; i < 40; ++i) {
    EXPECT_TRUE(uploaded[i].to_vector() == std::vector<float>(uploaded[i].numel(), i)) << i;
  }
}

TEST_F(Runtime, AnUploadWaitsForKernelsThatStillReadItsTarget) {
  const Tensor x = ones({1000}, there);
  const Tensor total = sum(x);
  x.copy_(zeros({1000}));
  EXPECT_EQ(total.item(), 1000);
}

TEST_F(Runtime, GradientsCrossBetweenDevices) {
  const Tensor x = tensor({1, 2, 3}).requires_grad_();
  Tape tape;
  tape.backward(sum(square(x.to(cuda)).to(cpu)));
  EXPECT_EQ(x.grad().device(), cpu);
  EXPECT_EQ(x.grad().to_vector(), (std::vector<float>{2, 4, 6}));
}

TEST_F(Runtime, MixingDevicesIsAnError) {
  EXPECT_ERROR(ones({2}, there) + ones({2}), "cuda", "cpu");
  EXPECT_ERROR(conv1d(ones({1, 1, 4}, there), ones({1, 1, 3})), "conv1d", "cuda", "cpu");
  EXPECT_ERROR(ones({2}, there).span<const float>(), "on the CPU");
}

TEST_F(Runtime, OutOfMemoryGivesBothSizesAndIsSurvived) {
  EXPECT_ERROR(empty({250'000'000'000'000}, there), "out of memory", "MB were asked for",
               "MB are free");
  EXPECT_EQ(sum(ones({3}, there)).item(), 3);
}

TEST_F(Runtime, RepeatedWorkAsksTheSystemForNothing) {
  const ReuseMode cached(MemoryReuse::cache);
  const auto work = [] { return sum(exp(zeros({3000}, there)) * 2).item(); };
  EXPECT_EQ(work(), 6000);
  const int64_t before = memory_stats(cuda).system_allocations;
  EXPECT_EQ(work(), 6000);
  EXPECT_EQ(memory_stats(cuda).system_allocations, before);
  EXPECT_GT(memory_stats(cuda).cached, 0);
  release_cached_memory();
  EXPECT_EQ(memory_stats(cuda).cached, 0);
}

TEST_F(Runtime, FreshArraysHoldNanInTests) {
  EXPECT_EQ(sum(ones({3000}, there)).item(), 3000);
  EXPECT_EQ(sum(isfinite(empty({3000}, there).to(cpu))).item(), 0);
}

TEST_F(Runtime, TheFirstBadIndexIsReportedOnceAtTheNextRead) {
  const Tensor table = ones({4, 2}, there);
  const Tensor rows = embedding(tensor({1, 9, -3}, {.dtype = int64, .device = cuda}), table);
  embedding(tensor({5}, {.dtype = int64, .device = cuda}), table);
  EXPECT_ERROR(rows.to_vector(), "embedding: an index must be from 0 to 3, but is 9");
  EXPECT_NO_THROW(synchronize(cuda));
}

TEST_F(Runtime, ThreadsShareTheDevice) {
  const Tensor weight = full({2, 2, 3}, 1, there);
  std::array<double, 4> totals{};
  {
    std::vector<std::jthread> threads;
    threads.reserve(totals.size());
    for (int i = 0; i < 4; ++i) {
      threads.emplace_back([&, i] {
        for (int round = 0; round < 5; ++round) {
          const Tensor y = conv1d(full({1, 2, 6}, i).to(cuda), weight);
          totals[i] += sum(matmul(y, ones({4, 1}, there))).item();
        }
      });
    }
  }
  EXPECT_EQ(totals, (std::array<double, 4>{0, 240, 480, 720}));
}

TEST_F(Runtime, APlanThatFailsGivesWayToTheNext) {
  if (!is_simulated()) GTEST_SKIP() << "only the simulator's plans can be made to fail";
  setenv("SIMULATED_GPU_LIBRARIES", "fail-once", 1);
  const Tensor y = conv1d(ones({1, 3, 59}, there), ones({11, 3, 2}, there));
  unsetenv("SIMULATED_GPU_LIBRARIES");
  EXPECT_EQ(y.to_vector(), std::vector<float>(size_t{11} * 58, 6));
}

TEST_F(Runtime, PlansThatAllRefuseToRunGiveWayToThePlainKernel) {
  if (!is_simulated()) GTEST_SKIP() << "only the simulator's plans can be made to refuse";
  setenv("SIMULATED_GPU_LIBRARIES", "refuse-late", 1);
  const Tensor y = conv1d(ones({1, 3, 57}, there), ones({11, 3, 2}, there), ones({11}, there));
  unsetenv("SIMULATED_GPU_LIBRARIES");
  EXPECT_EQ(y.to_vector(), std::vector<float>(size_t{11} * 56, 7));
  EXPECT_EQ(take_warnings("cuDNN refuses"), 1);
}

TEST_F(Runtime, ARefusedProblemWarnsOnceAndRunsOnThePlainKernel) {
  if (!is_simulated()) GTEST_SKIP() << "only the simulator's libraries can be made to refuse";
  const auto work = [](Device device) {
    manual_seed(1);
    const Tensor x = randn({1, 5, 1501}).to(device);
    const Tensor y =
        matmul(conv1d(x, randn({7, 5, 2}).to(device)), randn({1500, 43}).to(device) / 5);
    return stft(y[0], {.n_fft = 22}).to(cpu);
  };
  setenv("SIMULATED_GPU_LIBRARIES", "refuse", 1);
  work(cuda);
  const Tensor result = work(cuda);
  unsetenv("SIMULATED_GPU_LIBRARIES");
  EXPECT_TRUE(allclose(result, work(cpu), {.atol = 1e-3}));
  for (const char* refusal : {"cuDNN refuses", "cuBLAS refuses", "cuFFT refuses"}) {
    EXPECT_EQ(take_warnings(refusal), 1) << refusal;
  }
}

}  // namespace
}  // namespace tapegrad::test
