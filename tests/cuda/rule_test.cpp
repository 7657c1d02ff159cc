#include <cmath>

#include "cuda/gpu.h"
#include "support/lion.h"
#include "support/values.h"
#include "tapegrad/autograd/graph.h"
#include "tapegrad/autograd/tape.h"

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

}  // namespace
}  // namespace tapegrad::test
