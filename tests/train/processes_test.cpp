#include "tapegrad/train/processes.h"

#include <gtest/gtest.h>

#include <cmath>

#include "support/runs.h"
#include "tapegrad/autograd/ops.h"
#include "tapegrad/autograd/tape.h"
#include "tapegrad/core/error.h"
#include "tapegrad/nn/audio/quantizer.h"
#include "tapegrad/nn/layers.h"
#include "train/distributed/placement.h"

namespace tapegrad::train {
namespace {

/// These hold for any number of processes. ctest runs them in one and in two.
class EachProcess : public testing::Test {
 protected:
  EachProcess() { manual_seed(0); }

  Tensor own(const Tensor& batch) const {
    const BatchPart part = processes.part(batch.size(0));
    return batch.narrow(0, part.first, *part.count);
  }
  bool is_last() const { return processes.rank() == processes.size() - 1; }

  std::string error_of(const std::function<void()>& work) const {
    try {
      processes.together(work);
    } catch (const Error& error) {
      return error.what();
    }
    return "";
  }

  Processes processes;
};

struct SharedNet : nn::Module {
  nn::Conv2d& conv = add("conv", nn::Conv2d(2, 3, 2));
  Tensor& unused = add_parameter("unused", ones({2}));
  Tensor& constant = add_buffer("constant", tensor({0.1, 19, -INFINITY}));

  void backward(const Tensor& x) const {
    Tape tape;
    tape.backward(conv(x).square().mean());
  }
};

TEST_F(EachProcess, GetsTheGradientsOfTheWholeBatch) {
  for (const int64_t size : {4, 5, 1}) {
    SharedNet whole;
    SharedNet shared = nn::clone(whole);
    const Tensor batch = randn({size, 2, 3, 3});
    whole.backward(batch);
    const Tensor part = own(batch);
    if (part.size(0) > 0) shared.backward(part);
    processes.average_gradients(shared, part.size(0));
    EXPECT_TRUE(allclose(shared.conv.weight.grad(), whole.conv.weight.grad(), {.atol = 1e-6}));
    EXPECT_TRUE(allclose(shared.conv.bias.grad(), whole.conv.bias.grad(), {.atol = 1e-6}));
    EXPECT_FALSE(shared.unused.grad().defined());
    EXPECT_TRUE(equal(shared.constant, whole.constant));
  }
}

TEST_F(EachProcess, AveragesBatchNormStatisticsByTheSamples) {
  const Tensor batch = randn({5, 2, 3}) + arange(5.0).reshape({5, 1, 1});
  nn::BatchNorm1d norm(2);
  norm(own(batch));
  const int64_t samples = own(batch).size(0);
  const Tensor variances = processes.gather(norm.running_var * static_cast<double>(samples));
  processes.average_gradients(norm, samples);
  EXPECT_TRUE(allclose(norm.running_mean, 0.1 * batch.mean({0, 2})));
  EXPECT_TRUE(allclose(norm.running_var, variances.sum(0) / 5));
  EXPECT_EQ(norm.num_batches_tracked.item(), 1);
}

TEST_F(EachProcess, RevivesTheCodesThatOneProcessWould) {
  nn::VectorQuantizer whole(4, {.codebook_size = 32, .codebook_dim = 2, .patience = 1});
  nn::VectorQuantizer shared = nn::clone(whole);
  const Tensor before = whole.codebook.weight.detach().clone();
  const Tensor batch = randn({3, 4, 5});
  Random random(1);
  whole(batch, random);
  whole.revive();
  random.seek(0, processes.part(3).first);
  shared(own(batch), random);
  processes.average_gradients(shared, own(batch).size(0));
  shared.revive();
  EXPECT_FALSE(equal(whole.codebook.weight, before));
  EXPECT_TRUE(test::same_state(shared.state_dict(), whole.state_dict(), 1e-6));
  EXPECT_EQ(shared.codes_in_use().item(), whole.codes_in_use().item());
}

TEST_F(EachProcess, TakesTheFirstOnesModel) {
  const SharedNet first;
  manual_seed(processes.rank());
  SharedNet net;
  net.constant.add_(processes.rank());
  processes.broadcast(net);
  EXPECT_TRUE(test::same_state(net.state_dict(), first.state_dict()));
}

TEST_F(EachProcess, AgreesOnFiguresAndStops) {
  const Tensor values = arange(3.0);
  EXPECT_FLOAT_EQ(processes.mean(own(values).mean(), own(values).size(0)).item(), 1);
  const bool has_one = processes.is_first();
  EXPECT_EQ(processes.mean(tensor(has_one ? 7 : NAN), has_one ? 1 : 0).item(), 7);
  EXPECT_TRUE(processes.any(is_last()));
  EXPECT_FALSE(processes.any(false));
  const auto ranks = processes.gather(tensor(processes.rank(), {.dtype = int64}));
  EXPECT_TRUE(equal(ranks, arange(processes.size())));
  EXPECT_EQ(processes.gather(std::string(processes.rank(), 'x')).back().size(),
            processes.size() - 1U);
}

TEST_F(EachProcess, ThrowsTheErrorOfAnyOther) {
  const auto fail_in_last = [&] {
    if (is_last()) throw Error("bad luck");
  };
  EXPECT_TRUE(error_of(fail_in_last).ends_with("bad luck"));
  EXPECT_TRUE(error_of([&] {
                fail_in_last();
                processes.any(true);
                ADD_FAILURE() << "the exchange went on without a process";
              }).ends_with("bad luck"));
  EXPECT_EQ(error_of([] {}), "");
}

TEST_F(EachProcess, NoticesExchangesThatDoNotMatch) {
  if (processes.size() == 1) GTEST_SKIP() << "one process is never out of step";
  EXPECT_TRUE(error_of([&] { processes.gather(ones({1 + processes.rank()})); }).ends_with("step"));
  EXPECT_TRUE(error_of([&] {
                if (is_last()) processes.gather("only here");
              }).ends_with("out of step"));
  EXPECT_TRUE(error_of([&] { processes.mean(ones({}), 0); }).ends_with("has any samples"));
}

Seat seat(char host, int first_cpu, int count) {
  Seat made = {.host = {host}, .cpu_count = count};
  for (int cpu = first_cpu; cpu < first_cpu + count; ++cpu) CPU_SET(cpu, &made.cpus);
  return made;
}

TEST(Placement, ProcessesShareOnlyTheCpusThatOthersMayUse) {
  const std::vector seats = {seat('a', 0, 8), seat('b', 0, 8), seat('a', 0, 8), seat('a', 8, 8)};
  EXPECT_EQ(fair_threads(seats, 0, {}), 4);
  EXPECT_EQ(fair_threads(seats, 1, {}), 8);
  EXPECT_EQ(fair_threads(seats, 3, {}), 8);
  EXPECT_EQ(fair_threads(seats, 3, 6), 2);
  EXPECT_EQ(fair_threads(seats, 3, 0.5), 1);
  EXPECT_EQ(local_rank(seats, 1), 0);
  EXPECT_EQ(local_rank(seats, 3), 2);
}

TEST(Placement, EachProcessTakesTheGpuOfItsLocalRank) {
  EXPECT_EQ(own_gpu(nullptr, 2), "2");
  EXPECT_EQ(own_gpu("4,GPU-8f,6", 1), "GPU-8f");
  EXPECT_EQ(own_gpu("3", 2), "3");
  EXPECT_EQ(own_gpu("", 1), "");
  using Serials = std::vector<std::string>;
  EXPECT_NO_THROW(require_own_gpus(Serials{"a", "b"}));
  EXPECT_NO_THROW(require_own_gpus(Serials{"", ""}));
  EXPECT_ERROR(require_own_gpus(Serials{"a", "b", "a"}), "3 processes have only 2 GPUs");
  EXPECT_ERROR(require_own_gpus(Serials{"a", ""}), "2 processes have only 1 GPU between");
}

}  // namespace
}  // namespace tapegrad::train
