#include "train/loop/stepper.h"

#include <algorithm>
#include <cmath>
#include <functional>

#include "core/check.h"
#include "core/parallel.h"
#include "nn/module/module_tree.h"
#include "tapegrad/autograd/ops.h"
#include "tapegrad/autograd/tape.h"

namespace tapegrad::train {
namespace {

using Role = nn::ModuleTree::Role;

/// How the optimiser's state dict names an average. A checkpoint has those in a group of their own.
constexpr const char* ema_prefix = "ema.";

std::unique_ptr<optim::Optimizer> make_optimizer(const Phase& phase, const Recipe& recipe,
                                                 const Plan& plan, Dtype precision) {
  std::vector<Tensor> parameters;
  for (const nn::Module* component : phase.components) {
    std::ranges::copy(component->parameters(), std::back_inserter(parameters));
  }
  optim::StepOptions step = {
      .max_grad_norm = recipe.max_grad_norm,
      .ema = optim::EmaOptions{.decay = 0.9999, .warmup = optim::EmaWarmup::power}};
  if (precision == float16) step.loss_scaling.emplace();
  if (const auto& own = phase.optimizer ? phase.optimizer : recipe.optimizer) {
    require(plan.optimizer == "adamw",
            "train: this task makes its own optimiser, so {} cannot be {}", spelled("optimizer"),
            plan.optimizer);
    return own(parameters, plan.lr, step);
  }
  const optim::AdamWOptions adamw = {
      .lr = plan.lr, .betas = recipe.betas, .weight_decay = recipe.weight_decay};
  if (plan.optimizer == "adamw") return std::make_unique<optim::AdamW>(parameters, adamw, step);
  // With steps of AdamW's size, one rate serves both. Steps that never shrink need more decay.
  const optim::MuonOptions muon = {.lr = plan.lr,
                                   .weight_decay = 10 * recipe.weight_decay,
                                   .momentum = recipe.betas[0],
                                   .adjust_lr_fn = "match_rms_adamw"};
  return std::make_unique<optim::Optimizer>(optim::muon_with_adamw(
      optim::MuonSplit(phase.components, recipe.muon_takes_first), muon, adamw, step));
}

/// What the keys of a phase's optimiser start with in a checkpoint.
std::string key_prefix(const Phase& phase) { return phase.name.empty() ? "" : phase.name + "."; }

StateDict buffers_of(const nn::Module& model, Role role) {
  StateDict buffers;
  nn::ModuleTree::of(model).visit_distinct(
      role, [&](const std::string& name, const auto& slot) { buffers[name] = slot.tensor; });
  return buffers;
}

}  // namespace

Stepper::Stepper(Task& task, const Plan& plan, Dtype precision, const Processes& processes)
    : task_(task),
      plan_(plan),
      processes_(processes),
      samples_(*processes.part(plan.batch_size).count),
      // Exchanges between processes need the host, so a graph cannot hold them.
      is_graph_(task.recipe().graph && processes.size() == 1),
      graph_(std::bind_front(&Stepper::update, this)) {
  for (const Phase& phase : phases_of(task)) {
    Learner learner = {phase, make_optimizer(phase, task.recipe(), plan, precision)};
    require(learner.optimizer, "train: the task's function made no optimiser");
    for (size_t group = 0; group < learner.optimizer->group_count(); ++group) {
      learner.rates.push_back(learner.optimizer->lr(group));
    }
    learners_.push_back(std::move(learner));
  }
  // What cannot be saved is better known before the first step.
  Checkpoint trial;
  save_to(trial);
}

void Stepper::learn(size_t phase, const Batch& batch, StateDict& figures) {
  const Learner& learner = learners_[phase];
  optim::Optimizer& optimizer = *learner.optimizer;
  // Without any, a backward reaches every parameter.
  std::vector<Tensor> trained;
  if (learner.phase.components != std::vector{&task_.model()}) {
    std::ranges::copy_if(optimizer.parameters(), std::back_inserter(trained),
                         &Tensor::requires_grad);
    require(!trained.empty(), "train: all that the phase \"{}\" trains is frozen",
            learner.phase.name);
  }
  // Each phase has noise of its own.
  Random& random = default_random();
  if (phase > 0) random = Random(plan_.seed ^ (phase << 48U));
  const BatchPart own = part();
  const int64_t parts = std::min(plan_.accumulate, *own.count);
  for (int64_t part = 0; part < parts; ++part) {
    const int64_t first = share(*own.count, parts, part);
    const int64_t count = share(*own.count, parts, part + 1) - first;
    const double weight = static_cast<double>(count) / static_cast<double>(*own.count);
    random.seek(batch.step + 1, own.first + first);
    Tape tape;
    const Tensor loss =
        phase_loss(learner.phase, batch.part(first, count), random, weight, figures);
    // A loss that is not finite makes this gradient NaN, so that the optimiser skips the step.
    tape.backward(optimizer.scale_loss(loss),
                  {.gradient = loss.detach() * 0.0 + weight, .inputs = trained});
  }
  const NoGrad no_grad;
  processes_.average_gradients(task_.model(), samples_);
  optimizer.step();
  optimizer.zero_grad();
  figures[figure_name(learner.phase, "grad_norm")] = optimizer.grad_norm();
}

void Stepper::restore_if_skipped(const StateDict& before, const StateDict& figures) const {
  std::vector<Tensor> norms;
  norms.reserve(learners_.size());
  for (const Learner& learner : learners_)
    norms.push_back(figures.at(figure_name(learner.phase, "grad_norm")));
  const Tensor has_stepped = isfinite(sum(stack(norms)));
  for (const auto& [name, buffer] : buffers_of(task_.model(), Role::buffer)) {
    if (before.contains(name) && before.at(name).shape() == buffer.shape())
      buffer.copy_(where(has_stepped.to(buffer.device()), buffer, before.at(name)));
  }
}

std::vector<Tensor> Stepper::update(const std::vector<Tensor>& inputs) {
  NamedTensors tensors;
  for (size_t i = 0; const auto& entry : batch_) tensors[entry.first] = inputs[i++];
  const Batch batch(tensors, batch_.indices, batch_.step);
  // Running statistics take in a bad batch before its loss shows it to be one.
  StateDict before = buffers_of(task_.model(), Role::buffer);
  const auto stays_on_host = [&](const auto& entry) {
    return entry.second.device() != batch.images.device();
  };
  if (is_graph_) std::erase_if(before, stays_on_host);
  for (auto& [name, buffer] : before) buffer = buffer.clone();
  StateDict figures;
  for (size_t phase = 0; phase < learners_.size(); ++phase) learn(phase, batch, figures);
  const NoGrad no_grad;
  Random& random = default_random() = Random(~plan_.seed);
  random.seek(batch.step + 1);
  task_.after_step(random);
  if (!before.empty()) restore_if_skipped(before, figures);

  figure_names_.clear();
  std::vector<Tensor> values;
  for (const auto& [name, value] : figures) {
    figure_names_.push_back(name);
    values.push_back(value.to(float64).reshape({1}));
  }
  return {cat(values)};
}

Stepper::Stepped Stepper::step(const Batch& batch, double rate_share) {
  for (const auto& [phase, optimizer, rates] : learners_) {
    for (size_t i = 0; i < rates.size(); ++i) optimizer->set_lr(i, rates[i] * rate_share);
  }
  // Set out here, so that a replay draws for this step. Step 0 drew the initial weights.
  default_random() = Random(plan_.seed);
  default_random().seek(batch.step + 1);
  batch_ = batch;
  std::vector<Tensor> inputs;
  for (const auto& [name, tensor] : batch) inputs.push_back(tensor);
  const Tensor values = (is_graph_ ? graph_(inputs) : update(inputs)).front();
  return {batch, figure_names_, values};
}

std::optional<Figures> Stepper::figures(const Stepped& stepped) const {
  const std::vector<double> values = processes_.mean(stepped.values, samples_).to_vector<double>();
  Figures figures;
  for (size_t i = 0; i < values.size(); ++i) figures[stepped.names[i]] = values[i];
  const auto has_stepped = [&](const Learner& learner) {
    return std::isfinite(figures[figure_name(learner.phase, "grad_norm")]);
  };
  return std::ranges::all_of(learners_, has_stepped) ? std::optional(figures) : std::nullopt;
}

StateDict Stepper::averaged() const {
  const StateDict live = task_.model().state_dict();
  StateDict weights = live;
  for (const Learner& learner : learners_) {
    for (const auto& [name, value] : learner.optimizer->averaged(task_.model())) {
      if (value.array().storage() != live.at(name).array().storage()) weights[name] = value;
    }
  }
  return weights;
}

StateDict Stepper::result() const {
  StateDict weights = averaged();
  weights.insert(guide_.begin(), guide_.end());
  return weights;
}

void Stepper::save_to(Checkpoint& checkpoint) const {
  checkpoint.model = task_.model().state_dict();
  checkpoint.buffers = buffers_of(task_.model(), Role::unsaved_buffer);
  checkpoint.ema = result();
  for (const Learner& learner : learners_) {
    for (const auto& [key, value] : learner.optimizer->state_dict()) {
      if (!key.starts_with(ema_prefix))
        checkpoint.optimizer[key_prefix(learner.phase) + key] = value;
    }
  }
}

void Stepper::load_from(const Checkpoint& checkpoint) {
  task_.model().load_state_dict(checkpoint.model);
  guide_ = checkpoint.ema;
  std::erase_if(guide_, [&](const auto& entry) { return checkpoint.model.contains(entry.first); });
  for (const auto& [name, buffer] : buffers_of(task_.model(), Role::unsaved_buffer)) {
    if (checkpoint.buffers.contains(name)) buffer.copy_(checkpoint.buffers.at(name));
  }
  for (const Learner& learner : learners_) {
    const std::string prefix = key_prefix(learner.phase);
    StateDict state;
    for (const auto& [key, value] : checkpoint.optimizer) {
      if (key.starts_with(prefix)) state[key.substr(prefix.size())] = value;
    }
    for (const auto& [name, average] : checkpoint.ema) {
      if (state.contains("steps." + name)) state[ema_prefix + name] = average;
    }
    learner.optimizer->load_state_dict(state);
  }
}

}  // namespace tapegrad::train
