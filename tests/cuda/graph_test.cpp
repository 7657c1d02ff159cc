#include "tapegrad/autograd/graph.h"

#include <random>
#include <thread>

#include "cuda/gpu.h"
#include "support/errors.h"
#include "tapegrad/autograd/autocast.h"
#include "tapegrad/autograd/checkpoint.h"
#include "tapegrad/autograd/ops.h"
#include "tapegrad/autograd/tape.h"
#include "tapegrad/core/memory.h"
#include "tapegrad/nn/layers.h"
#include "tapegrad/optim/optimizer.h"

namespace tapegrad::test {
namespace {

using Tensors = std::vector<Tensor>;
using Graphs = GpuTest;

Graph graph_of(const std::function<Tensor(const Tensor&)>& function,
               const GraphOptions& options = {}) {
  return Graph([function](const Tensors& inputs) { return Tensors{function(inputs[0])}; }, options);
}

double call(Graph& graph, double value, int64_t size = 1) {
  return sum(graph({full({size}, value, there)})[0]).item();
}

/// Calls until the next call is the one that captures.
void warm_up(Graph& graph) {
  call(graph, 1);
  call(graph, 1);
}

TEST(GraphOnCpu, JustRunsTheFunction) {
  int runs = 0;
  auto twice = graphed([&](const Tensor& a, const Tensor& b) { return (a + b) * ++runs; });
  for (int i = 1; i <= 5; ++i) EXPECT_EQ(twice(tensor(1), tensor(2)).item(), 3 * i);
  EXPECT_ERROR(Graph({}), "Graph", "empty");
}

TEST_F(Graphs, HoldOpsWhoseWorkDependsOnValues) {
  nn::LSTM layer(8, 8);
  layer.to(cuda);
  int runs = 0;
  const auto function = [&](const Tensor& x) {
    ++runs;
    const Tensor y = irfft(rfft(tril(roll(layer(x).output, 1, 1))));
    const auto [values, indices] = topk(y, 3);
    return logsumexp(scatter_add(scatter(y, -1, indices, 0), -1, indices, values.square()), -1);
  };
  Graph graph = graph_of(function);
  for (int i = 0; i < 3; ++i) graph({randn({2, 5, 8}, there)});
  const Tensor x = randn({2, 5, 8}, there);
  const Tensor replayed = graph({x})[0];
  EXPECT_EQ(runs, 3);
  EXPECT_TRUE(equal(replayed, function(x)));
}

/// A user's own loop, with noise, dropout, batch statistics, checkpointing, a gradient penalty and
/// a changing rate. Returns its losses, then a weight, and last a draw from each source.
std::vector<float> own_loop(Dtype dtype, bool as_graph, bool zeroes_last) {
  manual_seed(3);
  Random noise(4);
  nn::Sequential model(nn::Conv1d(2, 4, 3, {.padding = 1}), nn::BatchNorm1d(4), nn::Dropout(0.25),
                       nn::Conv1d(4, 2, 1));
  model.to(cuda);
  optim::StepOptions options = {.max_grad_norm = 1, .ema = optim::EmaOptions()};
  if (dtype == float16) options.loss_scaling = {.initial_scale = 1e6};
  optim::AdamW optimizer(model.parameters(), {}, options);
  const auto forward = autocast(model, dtype);
  int runs = 0;
  std::function<Tensor(const Tensor&)> step = [&](const Tensor& x) {
    ++runs;
    Tape tape;
    const Tensor noisy = x + randn_like(x, noise);
    const auto [y, slope] =
        value_and_grad([&](const Tensor& at) { return checkpoint(forward, at); }, noisy);
    Tensor loss = mse_loss(y, x) + slope.square().mean();
    if (!zeroes_last) optimizer.zero_grad();
    tape.backward(optimizer.scale_loss(loss));
    optimizer.step();
    if (zeroes_last) optimizer.zero_grad();
    return loss;
  };
  if (as_graph) step = graphed(step, {.randoms = {&noise}});

  Tensors seen;
  for (int i = 0; i < 9; ++i) {
    optimizer.set_lr(0.01 * (i + 1));
    seen.push_back(step(randn({3, 2, 8}).to(cuda)).reshape({1}));
  }
  EXPECT_EQ(runs, as_graph ? 3 : 9);
  EXPECT_GT(optimizer.steps(), 0);
  EXPECT_EQ(optimizer.steps() < 9, dtype == float16) << "only the large loss scale skips steps";
  seen.insert(seen.end(), {optimizer.average(model.parameters()[0]).flatten(), rand({1}, there),
                           rand({1}, noise, there)});
  return cat(seen).to_vector();
}

TEST_F(Graphs, AStepGivesTheSameBitsAsWithout) {
  for (const Dtype dtype : {float32, bfloat16, float16}) {
    for (const bool zeroes_last : {true, false}) {
      EXPECT_EQ(own_loop(dtype, true, zeroes_last), own_loop(dtype, false, zeroes_last));
    }
  }
}

// Random writes and reads of overlapping views: each kind of dependency, with and without chains.
TEST_F(Graphs, KeepTheOrderOfWhateverOverlaps) {
  for (int seed = 0; seed < 8; ++seed) {
    const auto function = [seed](const Tensor& x) {
      std::mt19937 random(seed);
      const Tensors all = {x.clone(), x * 2, x + 1};
      const auto any_view = [&](int kind) {
        const Tensor& whole = all[random() % 3];
        const auto half = static_cast<int64_t>(random() % 3) * 24;
        return kind == 0   ? whole
               : kind == 1 ? whole.narrow(0, half, 48)
                           : whole.narrow(1, half, 48);
      };
      for (int i = 0; i < 60; ++i) {
        const auto kind = static_cast<int>(random() % 3);
        const Tensor from = any_view(kind);
        const Tensor to = any_view(kind);
        const unsigned op = random() % 4;
        if (op == 0) to.copy_(tanh(from));
        if (op == 1) to.add_(sin(from));
        if (op == 2) to.sub_(mean(from, 0, true));
        if (op == 3) to.copy_(matmul(from, matmul(from.transpose(0, 1), from)).clamp(-1, 1));
      }
      return cat(all);
    };
    Graph graph = graph_of(function);
    for (int i = 0; i < 3; ++i) graph({randn({96, 96}, there)});
    const Tensor x = randn({96, 96}, there);
    EXPECT_TRUE(equal(graph({x})[0], function(x))) << seed;
    EXPECT_EQ(graph.replays(), 2);
  }
}

TEST_F(Graphs, AreCapturedAgainWhenAShapeChanges) {
  Graph graph = graph_of([](const Tensor& x) { return x * 2; });
  for (int i = 0; i < 4; ++i) EXPECT_EQ(call(graph, i, 3), 6 * i);
  EXPECT_EQ(graph.replays(), 2);
  for (int i = 0; i < 4; ++i) EXPECT_EQ(call(graph, i, 5), 10 * i);
  EXPECT_EQ(graph.replays(), 4);
}

TEST_F(Graphs, AreCapturedAgainWhenATensorOrASeedIsReplaced) {
  Tensor gain = ones({1}, there);
  Graph graph = graph_of([&](const Tensor& x) { return (x * gain) + rand_like(x); });
  for (int i = 0; i < 4; ++i) call(graph, 1);
  gain = full({1}, 100, there);
  for (int i = 0; i < 4; ++i) EXPECT_GE(call(graph, 1), 100);
  manual_seed(99);
  const double drawn = call(graph, 0);
  manual_seed(99);
  EXPECT_EQ(drawn, rand({1}).item());
}

TEST_F(Graphs, StateThatIsReplacedInEachCallStaysRightWithAWarning) {
  Tensor total = zeros({1}, there);
  Graph graph = graph_of([&](const Tensor& x) { return total = total + x; });
  for (int i = 1; i <= 14; ++i) EXPECT_EQ(call(graph, 1), i);
  EXPECT_EQ(take_warnings("replaced between calls"), 1);
}

TEST_F(Graphs, NumbersThatChangeInEachCallStayRightWithAWarning) {
  const Tensor table = arange(14.0, there);
  int64_t step = 0;
  const std::vector<std::function<Tensor(const Tensor&)>> functions = {
      [&](const Tensor& x) { return x * static_cast<double>(step); },
      [&](const Tensor& x) { return full_like(x, static_cast<double>(step)); },
      [&](const Tensor& x) { return x * table[step]; }};
  for (const auto& function : functions) {
    Graph graph = graph_of(function);
    for (step = 0; step < 14; ++step) EXPECT_EQ(call(graph, 1), step);
    EXPECT_EQ(take_warnings("replaced between calls"), 1);
  }
}

TEST_F(Graphs, AreCapturedAgainWhenAModeChanges) {
  nn::Dropout dropout(0.5);
  Graph graph = graph_of(std::cref(dropout));
  for (int i = 0; i < 5; ++i) EXPECT_NE(call(graph, 1), 1);
  dropout.eval();
  for (int i = 0; i < 5; ++i) EXPECT_EQ(call(graph, 1), 1);
  EXPECT_EQ(graph.replays(), 6);
}

TEST_F(Graphs, StopTrainingAWeightThatIsFrozen) {
  nn::Linear model(1, 1);
  model.to(cuda);
  optim::SGD optimizer(model.parameters(), {.lr = 1});
  Graph graph = graph_of([&](const Tensor& x) {
    Tape tape;
    tape.backward(model(x));
    optimizer.step();
    optimizer.zero_grad();
    return x;
  });
  for (int i = 0; i < 5; ++i) call(graph, 1);
  const double frozen = model.weight.requires_grad_(false).item();
  for (int i = 0; i < 5; ++i) call(graph, 1);
  EXPECT_EQ(model.weight.item(), frozen);
}

TEST_F(Graphs, AReplayRaisesVersionsAndWritesToItsInputs) {
  const Tensor weight = ones({1}, there).requires_grad_();
  Graph graph = graph_of([&](const Tensor& x) { return weight.add_(x.mul_(2)).detach(); });
  const Tensor x = ones({1}, there);
  for (int i = 0; i < 3; ++i) graph({x});
  Tape tape;
  const Tensor y = square(weight);
  {
    const NoGrad no_grad;
    EXPECT_EQ(graph({x})[0].item(), 1 + 2 + 4 + 8 + 16);
  }
  EXPECT_EQ(graph.replays(), 2);
  EXPECT_ERROR(tape.backward(y), "written");
}

TEST_F(Graphs, StepAsideForAnOuterTape) {
  const Tensor weight = ones({1}, there).requires_grad_();
  Graph graph = graph_of([&](const Tensor& x) { return x * weight; });
  for (int i = 0; i < 4; ++i) call(graph, 1);
  Tape tape;
  tape.backward(graph({full({1}, 5, there)})[0]);
  EXPECT_EQ(weight.grad().item(), 5);
}

TEST_F(Graphs, RefuseWhatAReplayCouldNotRepeat) {
  Random unlisted;
  int runs = 0;
  const std::vector<std::pair<std::function<Tensor(const Tensor&)>, const char*>> faults = {
      {[](const Tensor& x) { return x * x.item(); }, "may not read a tensor on the host"},
      {[](const Tensor& x) { return x + ones({1}).to(cuda); },
       "may not copy a tensor from the host"},
      {[&](const Tensor& x) { return randn_like(x, unlisted); }, "GraphOptions::randoms"},
      {[&](const Tensor& x) { return x + zeros({++runs}, there); }, "another path"},
  };
  for (const auto& [function, message] : faults) {
    Graph graph = graph_of(function);
    warm_up(graph);
    EXPECT_ERROR(call(graph, 1), "Graph", message);
    EXPECT_EQ(sum(ones({2}, there)).item(), 2);
  }
  optim::SGD optimizer({ones({1}, there).requires_grad_()});
  Graph graph = graph_of([&](const Tensor& x) { return optimizer.set_lr(0.1), x; });
  EXPECT_ERROR(warm_up(graph), "one rate for ever");
  EXPECT_ERROR(graph({ones({1}), ones({1}, there)}), "one device");
}

TEST_F(Graphs, ReportABadIndexInAReplay) {
  const Tensor table = ones({4, 2}, there);
  Graph graph = graph_of([&](const Tensor& x) { return embedding(x.to(int64), table); });
  for (int i = 0; i < 4; ++i) call(graph, i);
  EXPECT_ERROR(call(graph, 4), "embedding", "but is 4");
}

TEST_F(Graphs, LeaveOtherThreadsFreeToWorkDuringACapture) {
  std::vector<double> elsewhere;
  Graph graph = graph_of([&](const Tensor& x) {
    std::jthread([&] {
      elsewhere.push_back(matmul(ones({1, 70}).to(cuda), ones({70, 1}, there)).item());
      release_cached_memory();
    }).join();
    return x + 1;
  });
  for (int i = 0; i < 5; ++i) EXPECT_EQ(call(graph, i), i + 1);
  EXPECT_EQ(elsewhere, std::vector<double>(3, 70));
}

}  // namespace
}  // namespace tapegrad::test
