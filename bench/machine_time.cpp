// Prints what this machine can do, and what the tape and the optimiser cost at the least.

#include <fmt/core.h>

#include "bench/peak.h"
#include "bench/timing.h"
#include "tapegrad/autograd/ops.h"
#include "tapegrad/autograd/tape.h"
#include "tapegrad/kernels/dispatch.h"
#include "tapegrad/optim/optimizer.h"

namespace {

namespace tg = tapegrad;
using tg::bench::median;
using tg::bench::seconds;

double best_rate(const std::function<double()>& work) {
  double best = 0;
  for (int round = 0; round < 9; ++round) {
    double amount = 0;
    const double time = seconds([&] { amount = work(); });
    best = std::max(best, amount / time);
  }
  return best;
}

/// The seconds that one multiplication of four numbers costs on a tape, forward and backward.
double tiny_op_seconds() {
  constexpr int ops = 1000;
  const tg::Tensor weight = tg::ones({4}).requires_grad_();
  return 1 / best_rate([&] {
           tg::Tape tape;
           tg::Tensor h = weight;
           for (int i = 0; i < ops; ++i) h = h * weight;
           tape.backward(tg::sum(h));
           return ops;
         });
}

/// How much slower Adam's steps are once its first moment would have become subnormal.
double subnormal_slowdown() {
  const tg::Tensor weight = tg::ones({100'000}).requires_grad_();
  tg::optim::Adam optimizer({weight});
  std::vector<double> times;
  for (int step = 0; step < 2100; ++step) {
    if (step < 2) weight.set_grad(tg::full_like(weight, step == 0 ? 1 : 0));
    times.push_back(seconds([&] { optimizer.step(); }));
  }
  return median({times.begin() + 2000, times.end()}) /
         median({times.begin() + 100, times.begin() + 200});
}

}  // namespace

int main() {
  // Arrays of 8 MB are the size of a small model's activations.
  fmt::print("Peak with {}: {:.0f} GFLOP/s, and {:.0f} GB/s copying 8 MB.\n",
             tg::kernels::instruction_set(), best_rate(tg::bench::spin_arithmetic) / 1e9,
             best_rate([] { return tg::bench::stream_memory(2'000'000); }) / 1e9);
  fmt::print("A tiny op on the tape, forward and backward: {:.2f} us.\n", tiny_op_seconds() * 1e6);
  fmt::print("Adam's steps once the moment has decayed: {:.2f}x.\n", subnormal_slowdown());
}
