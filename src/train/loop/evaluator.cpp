#include "train/loop/evaluator.h"

#include <cmath>
#include <deque>
#include <unordered_map>

#include "core/check.h"
#include "core/parallel.h"
#include "io/folder.h"
#include "nn/module/borrowed_random.h"
#include "nn/saved/model_files.h"
#include "tapegrad/autograd/tape.h"
#include "tapegrad/nn/lora.h"
#include "tapegrad/train/fit.h"
#include "train/loop/phases.h"
#include "train/loop/plan.h"

namespace tapegrad::train {
namespace {

std::vector<std::optional<uint64_t>> content_hashes(const Dataset& data) {
  std::vector<std::optional<uint64_t>> hashes(data.size());
  parallel_for(data.size(), data.item_shape().numel(), [&](int64_t begin, int64_t end) {
    for (int64_t i = begin; i < end; ++i) hashes[i] = data.content_hash(i);
  });
  return hashes;
}

Figures mean_figures(Task& task, const std::shared_ptr<const Dataset>& data, Device device) {
  const BorrowedRandom random;
  const NoGrad no_grad;
  Loader loader(data, {.batch_size = task.recipe().batch_size, .shuffle = false, .device = device});
  Figures means;
  int64_t seen = 0;
  for (const Batch& batch : loader) {
    default_random().seek(0, seen);
    const int64_t count = batch.images.size(0);
    for (const auto& [name, value] : measure_phases(task, batch, default_random())) {
      means[name] += value.item() * static_cast<double>(count);
    }
    seen += count;
  }
  for (auto& [name, mean] : means) mean /= static_cast<double>(seen);
  for (const auto& [name, value] : task.measure()) means[name] = value;
  return means;
}

}  // namespace

Evaluator::Evaluator(const TrainOptions& options, const ModelSettings& settings, Device device,
                     const TaskFactory& factory)
    : device_(device) {
  const BorrowedRandom random;
  task_ = factory(setup_from({.task = options.task,
                              .data = options.data,
                              .input = options.input,
                              .label_pattern = options.label_pattern,
                              .array = options.array,
                              .delay = options.delay},
                             settings, true));
  task_->to(device);
  task_->model().eval();
}

void Evaluator::check_held_out(const Dataset& training, const TrainOptions& options) const {
  const std::string held_out = io::escaped(options.validate);
  const std::string trained = io::escaped(options.data);
  std::unordered_multimap<uint64_t, int64_t> unseen;
  for (int64_t i = 0; const auto& hash : content_hashes(data())) {
    if (hash) unseen.emplace(*hash, i);
    ++i;
  }
  const size_t count = unseen.size();
  if (count == 0) {
    require(!io::is_subfolder(options.validate, options.data),
            "train: {} (`validate`) lies inside {} (`data`), and so would be trained on", held_out,
            trained);
    return;
  }

  constexpr int most_named = 5;
  std::string pairs;
  int named = 0;
  const auto hashes = content_hashes(training);
  for (int64_t i = 0; i < training.size(); ++i) {
    const auto twin = hashes[i] ? unseen.find(*hashes[i]) : unseen.end();
    if (twin == unseen.end()) continue;
    if (++named <= most_named) {
      pairs += text("\n  {} is {}", data().origin(twin->second), training.origin(i));
    }
    unseen.erase(*hashes[i]);
  }
  const size_t seen = count - unseen.size();
  if (seen == 0) return;
  const std::string finding = text(
      "{} of the {} items of {} (`validate`) would be trained on, as {} (`data`) has them too{}",
      seen, count, held_out, trained, pairs);
  // Large public sets have a few twins by chance, which move no loss.
  require(seen * 1000 <= count, "train: {}", finding);
  warn(finding);
}

Figures Evaluator::operator()(const StateDict& weights) {
  nn::add_lora_from(task_->model(), weights);
  task_->model().load_state_dict(weights);
  return mean_figures(*task_, task_->data(), device_);
}

Figures measure_held_out(Task& task, const StateDict& weights, Device device) {
  nn::Module& model = task.model();
  StateDict own = model.state_dict();
  for (auto& [name, tensor] : own) tensor = tensor.detach().clone();
  std::deque<std::pair<nn::Module*, bool>> modes;
  model.apply([&](nn::Module& module) { modes.emplace_front(&module, module.training()); });
  model.load_state_dict(weights);
  model.eval();
  Figures figures = mean_figures(task, task.held_out(), device);
  model.load_state_dict(own);
  // Parents first, as each passes its mode down.
  for (const auto& [module, was_training] : modes) module->train(was_training);
  return figures;
}

std::map<std::string, double> evaluate(const SavedModel& model, const EvaluateOptions& options,
                                       const TaskFactory& factory) {
  require(!options.delay || model.task() == "effect",
          "evaluate: `delay` is for an effect, and {} is none", model.source);
  Evaluator evaluator({.task = model.task(),
                       .data = options.data,
                       .input = options.input,
                       .label_pattern = options.label_pattern,
                       .array = options.array,
                       .delay = options.delay},
                      model.settings, choose_device(options.device), factory);
  Figures figures = evaluator(without_guide(model).weights);
  require(std::isfinite(figures["loss"]), "evaluate: the loss of {} is not finite", model.source);
  return figures;
}

}  // namespace tapegrad::train
