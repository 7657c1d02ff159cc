#include "train/loop/stepper.h"

#include <algorithm>
#include <cmath>
#include <functional>

#include "core/check.h"
#include "core/parallel.h"
#include "nn/module/module_tree.h"
#include "tapegrad/autograd/ops/arithmetic.h"
#include "tapegrad/autograd/ops/shape.h"
#include "tapegrad/autograd/tape.h"

namespace tapegrad::train {
namespace {

using Role = nn::ModuleTree::Role;

/// How the optimiser's state dict names an average. A checkpoint has those in a group of their own.
constexpr const char* ema_prefix = "ema.";

optim::AdamW make_optimizer(Task& task, Dtype precision) {
  const Recipe recipe = task.recipe();
  optim::StepOptions step = {
      .max_grad_norm = recipe.max_grad_norm,
      .ema = optim::EmaOptions{.decay = 0.9999, .warmup = optim::EmaWarmup::power}};
  if (precision == float16) step.loss_scaling.emplace();
  return optim::AdamW(task.model().parameters(),
                      {.betas = recipe.betas, .weight_decay = recipe.weight_decay}, step);
}

StateDict buffers_of(const nn::Module& model, Role role) {
  StateDict buffers;
  nn::ModuleTree::of(model).visit_distinct(
      role, [&](const std::string& name, const auto& slot) { buffers[name] = slot.tensor; });
  return buffers;
}

}  // namespace

Batch part_of(const Batch& batch, int64_t first, int64_t count) {
  const Tensor items = batch.images.narrow(0, first, count);
  return {.images = items,
          .clips = items,
          .labels = batch.labels.defined() ? batch.labels.narrow(0, first, count) : Tensor(),
          .indices = {batch.indices.begin() + first, batch.indices.begin() + first + count},
          .step = batch.step};
}

Stepper::Stepper(Task& task, const Plan& plan, Dtype precision, const Processes& processes)
    : task_(task),
      plan_(plan),
      processes_(processes),
      samples_(*processes.part(plan.batch_size).count),
      optimizer_(make_optimizer(task, precision)),
      graph_(std::bind_front(&Stepper::update_tensors, this)) {}

StateDict Stepper::update(const Batch& batch) {
  Random& random = default_random();
  StateDict figures;
  const BatchPart own = part();
  const int64_t parts = std::min(plan_.accumulate, *own.count);
  for (int64_t part = 0; part < parts; ++part) {
    const int64_t first = share(*own.count, parts, part);
    const int64_t count = share(*own.count, parts, part + 1) - first;
    const double weight = static_cast<double>(count) / static_cast<double>(*own.count);
    random.seek(batch.step + 1, own.first + first);
    Tape tape;
    Loss loss = task_.loss(part_of(batch, first, count), random);
    require(loss.total.defined(), "train: the task returned no loss");
    // A loss that is not finite makes this gradient NaN, so that the optimiser skips the step.
    tape.backward(optimizer_.scale_loss(loss.total),
                  {.gradient = loss.total.detach() * 0.0 + weight});
    loss.figures["loss"] = loss.total;
    for (const auto& [name, value] : loss.figures) {
      const Tensor weighted = value.detach().to(float32) * weight;
      figures[name] = part == 0 ? weighted : figures[name] + weighted;
    }
  }
  const NoGrad no_grad;
  processes_.average_gradients(task_.model(), samples_);
  optimizer_.step();
  optimizer_.zero_grad();
  random = Random(~plan_.seed);
  random.seek(batch.step + 1);
  task_.after_step(random);
  figures["grad_norm"] = optimizer_.grad_norm();
  return figures;
}

std::vector<Tensor> Stepper::update_tensors(const std::vector<Tensor>& inputs) {
  Batch batch = batch_;
  batch.images = batch.clips = inputs[0];
  batch.labels = inputs[1];
  figure_names_.clear();
  std::vector<Tensor> values;
  for (const auto& [name, value] : update(batch)) {
    figure_names_.push_back(name);
    values.push_back(value.to(float64).reshape({1}));
  }
  return {cat(values)};
}

std::optional<Figures> Stepper::step(const Batch& batch, double lr) {
  optimizer_.set_lr(lr);
  // Set out here, so that a replay draws for this step. Step 0 drew the initial weights.
  default_random() = Random(plan_.seed);
  default_random().seek(batch.step + 1);
  batch_ = batch;
  // Running statistics take in a bad batch before its loss shows it to be one.
  StateDict before = buffers_of(task_.model(), Role::buffer);
  for (auto& [name, buffer] : before) buffer = buffer.clone();
  const std::vector inputs = {batch.images, batch.labels};
  // Exchanges between processes need the host, so a graph cannot hold them.
  const bool is_graph = task_.recipe().graph && processes_.size() == 1;
  const Tensor on_device = (is_graph ? graph_(inputs) : update_tensors(inputs)).front();

  const std::vector<double> values = processes_.mean(on_device, samples_).to_vector<double>();
  Figures figures;
  for (size_t i = 0; i < values.size(); ++i) figures[figure_names_[i]] = values[i];
  if (std::isfinite(figures["grad_norm"])) return figures;
  task_.model().load_state_dict(before, {.strict = false});
  return {};
}

void Stepper::save_to(Checkpoint& checkpoint) const {
  checkpoint.model = task_.model().state_dict();
  checkpoint.buffers = buffers_of(task_.model(), Role::unsaved_buffer);
  checkpoint.ema = averaged();
  checkpoint.optimizer = optimizer_.state_dict();
  std::erase_if(checkpoint.optimizer,
                [](const auto& entry) { return entry.first.starts_with(ema_prefix); });
}

void Stepper::load_from(const Checkpoint& checkpoint) {
  task_.model().load_state_dict(checkpoint.model);
  for (const auto& [name, buffer] : buffers_of(task_.model(), Role::unsaved_buffer)) {
    if (checkpoint.buffers.contains(name)) buffer.copy_(checkpoint.buffers.at(name));
  }
  StateDict state = checkpoint.optimizer;
  for (const auto& [name, parameter] : task_.model().named_parameters()) {
    if (checkpoint.ema.contains(name)) state[ema_prefix + name] = checkpoint.ema.at(name);
  }
  optimizer_.load_state_dict(state);
}

}  // namespace tapegrad::train
