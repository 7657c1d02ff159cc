#pragma once

#include <array>
#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <string>

#include "tapegrad/data/loader.h"
#include "tapegrad/nn/module.h"
#include "tapegrad/nn/saved_model.h"
#include "tapegrad/train/options.h"

namespace tapegrad::train {

/// How a task learns well, with AdamW. The rate warms up, holds, and falls to 0 over the second
/// half.
struct Recipe {
  int64_t steps = 2000;
  int64_t batch_size = 64;
  double lr = 2e-3;
  int64_t warmup_steps = 30;
  std::array<double, 2> betas = {0.9, 0.99};
  double weight_decay = 0.01;
  double max_grad_norm = 1;
  /// Whether a GPU replays the step as a Graph, which runs none of the task's code. Turn it on only
  /// if loss and after_step depend on nothing on the host, such as a batch's step or indices, and
  /// neither read a tensor there nor upload one.
  bool graph = false;
};

/// Means over a batch, each with one element.
struct Loss {
  /// What is minimised.
  Tensor total = {};
  /// Other figures, which are logged and evaluated under these names.
  std::map<std::string, Tensor> figures = {};
};

/// A model, its data and its loss: all that the training loop does not know itself. Whatever
/// changes in training must be a parameter or a buffer of the model, so that checkpoints hold it.
class Task {
 public:
  Task() = default;
  Task(const Task&) = delete;
  Task& operator=(const Task&) = delete;
  virtual ~Task() = default;

  virtual nn::Module& model() = 0;
  virtual std::shared_ptr<const Dataset> data() const = 0;
  /// What rebuilds this task as TaskSetup::base. A run resumes only if they are what it saved.
  virtual ModelSettings settings() const = 0;
  virtual Recipe recipe() const { return {}; }
  /// Lines for the user, besides those of the data.
  virtual std::vector<std::string> describe() const { return {}; }

  /// The loss on a batch or a part of one, which is on the model's device. In evaluation the
  /// model is in eval mode.
  virtual Loss loss(const Batch& batch, Random& random) = 0;
  /// Runs after each update of the weights, off the tape.
  virtual void after_step(Random& /*random*/) {}
  /// In evaluation, the figures that are not means over batches.
  virtual std::map<std::string, double> measure() { return {}; }

  /// Moves the model and the task's constants.
  virtual void to(Device device) { model().to(device); }
  /// Takes the weights that `--init` names.
  virtual void start_from(const SavedModel& saved) { model().load_state_dict(saved.weights); }
  /// Shows what the averaged weights can do, in files whose paths start with `stem`.
  virtual void write_samples(const SavedModel& /*averaged*/, const std::string& /*stem*/,
                             Device /*device*/) const {}
};

/// What a task is made from. Each choice follows `options`, else `base`, else what suits the data.
struct TaskSetup {
  TrainOptions options = {};
  /// The settings of the model that is resumed, fine-tuned or evaluated. A new one has none.
  ModelSettings base = {};
  /// Whether options.data is only to be evaluated: then `base` settles everything about the model,
  /// and nothing is augmented.
  bool held_out = false;
};

/// Opens options.data and builds the model, on the CPU and from default_random().
using TaskFactory = std::function<std::unique_ptr<Task>(const TaskSetup& setup)>;

/// The built-in task that setup.options.task names.
std::unique_ptr<Task> make_task(const TaskSetup& setup);

}  // namespace tapegrad::train
