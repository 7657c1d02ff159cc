#pragma once

#include <array>
#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <string>

#include "tapegrad/data/loader.h"
#include "tapegrad/nn/model.h"
#include "tapegrad/optim/optimizer.h"
#include "tapegrad/train/options.h"

namespace tapegrad::train {

/// Makes an optimiser whose highest rate is `lr`, or in proportion to it. It must take `step`.
using OptimizerFactory = std::function<std::unique_ptr<optim::Optimizer>(
    const std::vector<Tensor>& parameters, double lr, const optim::StepOptions& step)>;

/// How a task learns well. The rate warms up, holds, and falls to 0 over the second half.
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
  /// By default the one that the option `optimizer` names, with the betas and the weight decay
  /// above. The first beta is Muon's momentum, too.
  OptimizerFactory optimizer = {};
  /// Whether that option is "muon" by default.
  bool prefers_muon = false;
  /// At this step, moved into the span from an eleventh to a quarter of the run, the main
  /// component's averaged weights are kept as "autoguide/...". 0 keeps none, and neither does a run
  /// of under 400 steps. One of adapters keeps its source's.
  int64_t guide_step = 0;
  /// Whether Muon steps the first layer too. Where that has many inputs which rise and fall
  /// together, AdamW learns little but their sum for a long time.
  bool muon_takes_first = false;
};

/// Means over a batch, each with one element.
struct Loss {
  /// What is minimised.
  Tensor total = {};
  /// Other figures, which are logged and evaluated under these names.
  std::map<std::string, Tensor> figures = {};
};

/// One update within a step, such as a GAN's critic's. It sees the weights that those before it
/// left, and gets the same parts of the batch in the same order.
struct Phase {
  /// Its figures are logged as NAME_loss and so on. A task's only phase needs none.
  std::string name = {};
  /// What it trains. The rest of the model gets no gradient from it.
  std::vector<nn::Module*> components = {};
  std::function<Loss(const Batch& batch, Random& random)> loss = {};
  /// By default the recipe's.
  OptimizerFactory optimizer = {};
};

/// A model, its data and its loss: all that the training loop does not know itself. Whatever
/// changes in training must be a parameter or a buffer of the model, so that checkpoints hold it.
class Task {
 public:
  Task() = default;
  Task(const Task&) = delete;
  Task& operator=(const Task&) = delete;
  virtual ~Task() = default;

  /// Any module, or an nn::Model of several.
  virtual nn::Module& model() = 0;
  virtual std::shared_ptr<const Dataset> data() const = 0;
  /// A part of the data that data() leaves out, if any. It serves unless `validate` names another.
  virtual std::shared_ptr<const Dataset> held_out() const { return nullptr; }
  /// What rebuilds this task as TaskSetup::base. A run resumes only if they are what it saved.
  virtual ModelSettings settings() const = 0;
  virtual Recipe recipe() const { return {}; }
  /// Lines for the user, besides those of the data.
  virtual std::vector<std::string> describe() const { return {}; }

  /// The loss on a batch or a part of one, which is on the model's device. In evaluation the
  /// model is in eval mode.
  virtual Loss loss(const Batch& batch, Random& random);
  /// By default one, which trains the whole model on loss(). Write either function.
  virtual std::vector<Phase> phases();
  /// Runs after the last phase of each step, off the tape.
  virtual void after_step(Random& /*random*/) {}
  /// In evaluation, the figures that are not means over batches. They replace those of the same
  /// name.
  virtual std::map<std::string, double> measure() { return {}; }
  /// A line for the user on the figures of a validation, or none.
  virtual std::string remark(const std::map<std::string, double>& /*figures*/) const { return {}; }

  /// Moves the model and the task's constants.
  virtual void to(Device device) { model().to(device); }
  /// Takes the weights that the option `init` names. An adapter or a whole component that they lack
  /// stays as it is. Their adapters are merged, unless the model has some.
  virtual void start_from(const SavedModel& saved);
  /// Runs in each process before the first step, also of a resume. data() is asked after it.
  virtual void prepare(const SavedModel& /*averaged*/, Device /*device*/) {}
  /// Shows what the averaged weights can do, in files whose paths start with `stem`.
  virtual void write_samples(const SavedModel& /*averaged*/, const std::string& /*stem*/,
                             Device /*device*/) const {}
  /// After the last samples: may write into the run's folder, and returns lines for the user.
  virtual std::vector<std::string> conclude(const SavedModel& /*averaged*/, int64_t /*steps*/,
                                            Device /*device*/) const {
    return {};
  }
};

/// What a task is made from. Each choice follows `options`, else `base`, else what suits the data.
struct TaskSetup {
  TrainOptions options = {};
  /// The settings of the model that is resumed, fine-tuned or evaluated. A new one has none.
  ModelSettings base = {};
  /// Whether options.data is only to be evaluated: then `base` settles everything about the model,
  /// and nothing is augmented.
  bool held_out = false;

  /// Whether the model is new or starts from `init`, so that there are choices to make.
  bool starts_a_run() const { return base.empty() || !options.init.empty(); }
};

/// Opens options.data and builds the model, on the CPU and from default_random().
using TaskFactory = std::function<std::unique_ptr<Task>(const TaskSetup& setup)>;

using OptionList = std::function<std::vector<Option>(TrainOptions& options)>;

/// A row of the table of tasks, from which `tapegrad train` takes its choices and its flags.
struct TaskType {
  std::string name = {};
  /// Those that it takes besides run_options(). Any other task's are an error.
  OptionList options = [](TrainOptions& /*options*/) { return std::vector<Option>(); };
  TaskFactory make = {};
  /// Whether `init` may name a model of another task.
  bool starts_from_any = true;
};

/// Returns true, so that it can initialise a constant.
bool register_task(TaskType type);
/// In the order of their names.
std::vector<TaskType> task_types();

/// The task that setup.options.task names in the table.
std::unique_ptr<Task> make_task(const TaskSetup& setup);

}  // namespace tapegrad::train
