#include "train/loop/evaluator.h"

#include <cmath>

#include "core/check.h"
#include "nn/module/borrowed_random.h"
#include "tapegrad/autograd/tape.h"
#include "tapegrad/train/fit.h"
#include "train/loop/phases.h"

namespace tapegrad::train {

Evaluator::Evaluator(const TrainOptions& options, const ModelSettings& settings, Device device,
                     const TaskFactory& factory)
    : device_(device) {
  const BorrowedRandom random;
  task_ = factory({.options = {.task = options.task,
                               .data = options.data,
                               .label_pattern = options.label_pattern,
                               .array = options.array,
                               .extra = options.extra},
                   .base = settings,
                   .held_out = true});
  task_->to(device);
  task_->model().eval();
}

Figures Evaluator::operator()(const StateDict& weights) {
  const BorrowedRandom random;
  const NoGrad no_grad;
  task_->model().load_state_dict(weights);
  Loader loader(task_->data(),
                {.batch_size = task_->recipe().batch_size, .shuffle = false, .device = device_});
  Figures means;
  int64_t seen = 0;
  for (const Batch& batch : loader) {
    default_random().seek(0, seen);
    const int64_t count = batch.images.size(0);
    for (const auto& [name, value] : measure_phases(*task_, batch, default_random())) {
      means[name] += value.item() * static_cast<double>(count);
    }
    seen += count;
  }
  for (auto& [name, mean] : means) mean /= static_cast<double>(seen);
  means.merge(task_->measure());
  return means;
}

std::map<std::string, double> evaluate(const SavedModel& model, const EvaluateOptions& options,
                                       const TaskFactory& factory) {
  Evaluator evaluator({.task = model.task(),
                       .data = options.data,
                       .label_pattern = options.label_pattern,
                       .array = options.array},
                      model.settings, choose_device(options.device), factory);
  Figures figures = evaluator(model.weights);
  require(std::isfinite(figures["loss"]), "evaluate: the loss of {} is not finite", model.source);
  return figures;
}

}  // namespace tapegrad::train
