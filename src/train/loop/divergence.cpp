#include "train/loop/divergence.h"

#include <algorithm>
#include <cmath>

#include "core/arithmetic.h"
#include "core/check.h"
#include "nn/finite.h"
#include "nn/module/borrowed_random.h"
#include "tapegrad/autograd/tape.h"
#include "train/loop/phases.h"

namespace tapegrad::train {
namespace {

/// Weights that give so many times the first loss overflow within a few steps of sampling.
constexpr double hopeless_growth = 1e6;

double trial_loss(Task& task, const Batch& batch, const Plan& plan) {
  const NoGrad no_grad;
  const BorrowedRandom random(plan.seed);
  default_random().seek(batch.step + 1);
  std::vector<std::pair<Tensor, Tensor>> buffers;
  for (const Tensor& x : task.model().buffers()) buffers.emplace_back(x, x.clone());
  const int64_t count = ceil_div(batch.images.size(0), plan.accumulate);
  const double loss = measure_phases(task, batch.part(0, count), default_random())["loss"].item();
  for (const auto& [buffer, before] : buffers) buffer.copy_(before);
  return loss;
}

}  // namespace

void DivergenceCheck::note(const Batch& batch, double loss) {
  if (!batch_) first_loss_ = loss;
  batch_ = batch;
}

std::optional<std::string> DivergenceCheck::operator()(Task& task,
                                                       const Checkpoint& checkpoint) const {
  for (const StateDict* part : {&checkpoint.model, &checkpoint.ema}) {
    for (const auto& [name, values] : *part) {
      if (!all_finite(values)) return name + " is not finite";
    }
  }
  if (!batch_) return std::nullopt;
  const double loss = trial_loss(task, *batch_, checkpoint.plan);
  if (std::abs(loss) <= hopeless_growth * std::max(std::abs(first_loss_), 1.0)) return std::nullopt;
  return std::isfinite(loss) ? text("the weights have diverged to a loss of {:.3g}", loss)
                             : "the weights give a loss that is not finite";
}

}  // namespace tapegrad::train
