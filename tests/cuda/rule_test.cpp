#include <cmath>

#include "cuda/gpu.h"
#include "support/lion.h"
#include "support/runs.h"
#include "support/values.h"
#include "tapegrad/autograd/graph.h"
#include "tapegrad/autograd/tape.h"
#include "tapegrad/nn/layers.h"

namespace tapegrad::test {
namespace {

using RuleOnGpu = GpuTest;

TEST_F(RuleOnGpu, IsReplayedWithNewRatesAndSkips) {
  const Tensor w = zeros({2}, there).requires_grad_();
  Lion optimizer({w}, 1, {.max_grad_norm = 1, .ema = optim::EmaOptions()});
  Graph graph([&](const std::vector<Tensor>& slopes) {
    Tape tape;
    tape.backward(sum(w * slopes[0]));
    optimizer.step();
    optimizer.zero_grad();
    return slopes;
  });
  for (int step = 1; step <= 6; ++step) {
    optimizer.set_lr(step);
    graph({full({2}, step == 5 ? NAN : 1, there)});
  }
  EXPECT_EQ(graph.replays(), 4);
  EXPECT_TRUE(has_values(w, {-16, -16}));
}

TEST_F(RuleOnGpu, ReplaysMuonOnFiltersAndAttentionAsOnTheCpu) {
  const auto weights_on = [](Device device) {
    manual_seed(0);
    nn::Sequential model(
        nn::Conv1d(2, 4, 1), nn::Conv1d(4, 3, 2), nn::ConvTranspose1d(3, 4, 2),
        nn::MultiheadAttention(4, 1,
                               {.bias = false, .qk_norm = true, .rotary = nn::RotaryOptions{}}));
    const Tensor x = randn({8, 2, 4}).to(device);
    model.to(device);
    optim::Optimizer optimizer = optim::muon_with_adamw(model, {.lr = 0.02});
    Graph graph([&](const std::vector<Tensor>& inputs) {
      Tape tape;
      tape.backward(model(inputs[0]).square().mean());
      optimizer.step();
      optimizer.zero_grad();
      return inputs;
    });
    for (int step = 0; step < 5; ++step) graph({x});
    EXPECT_EQ(graph.replays(), device == cuda ? 3 : 0);
    model.to(cpu);
    return model.state_dict();
  };
  EXPECT_TRUE(same_state(weights_on(cuda), weights_on(cpu), 1e-3));
}

}  // namespace
}  // namespace tapegrad::test
