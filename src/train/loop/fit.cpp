// The one training loop.

#include "tapegrad/train/fit.h"

#include <algorithm>
#include <chrono>
#include <cmath>
#include <utility>

#include "autograd/scoped_value.h"
#include "core/allocator.h"
#include "core/backend.h"
#include "core/check.h"
#include "io/file.h"
#include "nn/models/model_memory.h"
#include "nn/module/borrowed_random.h"
#include "nn/saved/model_files.h"
#include "tapegrad/autograd/ops/factories.h"
#include "tapegrad/core/gpu.h"
#include "tapegrad/core/threads.h"
#include "tapegrad/io/json.h"
#include "tapegrad/kernels/dispatch.h"
#include "tapegrad/optim/lr_schedule.h"
#include "train/distributed/placement.h"
#include "train/distributed/warning_relay.h"
#include "train/loop/divergence.h"
#include "train/loop/evaluator.h"
#include "train/loop/fine_tuning.h"
#include "train/loop/overfitting.h"
#include "train/loop/pace.h"
#include "train/loop/plan.h"
#include "train/loop/stepper.h"
#include "train/run/config_file.h"
#include "train/run/run_folder.h"

namespace tapegrad::train {
namespace {

using Clock = std::chrono::steady_clock;

/// More than float16's loss scale takes to find its level.
constexpr int64_t max_skipped_in_a_row = 25;
/// More than that scale skips once it has found it.
constexpr int64_t max_skipped_at_the_end = 3;
/// Before this step, a model errs in other ways than the finished one, and would guide it astray.
constexpr int64_t earliest_guide = 100;
/// How many steps the host may be ahead of a GPU.
constexpr int64_t most_unread = 16;
/// These steps load the libraries and capture the graph, and take a thousand times the others.
constexpr int64_t gpu_warm_up = 3;

class BorrowedThreads {
 public:
  explicit BorrowedThreads(int count) {
    if (count > 0) set_num_threads(count);
  }
  BorrowedThreads(const BorrowedThreads&) = delete;
  BorrowedThreads& operator=(const BorrowedThreads&) = delete;
  ~BorrowedThreads() { set_num_threads(own_); }

 private:
  int own_ = num_threads();
};

Device own_device(std::optional<Device> wanted, const Processes& processes) {
  if (wanted != cpu && processes.size() > 1) {
    require_own_gpus(processes.gather(cuda_available() ? backend().serial() : ""));
  }
  return choose_device(wanted);
}

bool cpu_rounds(Dtype precision) {
  const char* emulation = std::getenv("TAPEGRAD_EMULATE_BF16");
  require(precision != float16, "train: `precision` fp16 needs a GPU; a CPU trains in fp32");
  require(precision == float32 || kernels::Bf16Products::native() ||
              (emulation != nullptr && emulation == std::string_view("1")),
          "train: `precision` bf16 needs a GPU, or a processor with AVX512-BF16 such as AMD's from "
          "Zen 4 on; this one trains in fp32");
  return precision == bfloat16;
}

/// A training from its options to its last step.
class Run {
 public:
  Run(TrainOptions options, Callbacks callbacks, const TaskFactory& factory,
      const Processes& processes)
      : options_(std::move(options)),
        callbacks_(std::move(callbacks)),
        processes_(processes),
        warnings_(processes_),
        device_(own_device(options_.device, processes_)),
        folder_(options_.out, processes_.is_first()),
        overfitting_(io::escaped(folder_.best_path())) {
    options_.device = device_;
    options_.threads = num_threads();
    options_.core_minutes = core_minutes_of(options_);
    // On a CPU the activations stay float32, and only products round.
    if (device_ == cpu) rounds_products_ = cpu_rounds(std::exchange(options_.precision, float32));
    if (processes_.is_first()) folder_.claim(options_);
    options_.resume&& folder_.has_checkpoint() ? resume(factory) : start(factory);
    check_same_everywhere(processes_, options_.out, position_.step, device_, plan_, settings_);
    if (position_.step == 0) processes_.broadcast(task_->model());
    if (!options_.validate.empty() && !status().finished() && processes_.is_first()) {
      TrainOptions held_out = options_;
      held_out.data = options_.validate;
      if (!options_.validate_input.empty()) held_out.input = options_.validate_input;
      validator_.emplace(held_out, settings_, device_, factory);
      validator_->check_held_out(*task_->data(), options_);
    }
    // Losses on other data cannot be compared.
    const std::string judged = validator_ ? validator_->data().fingerprint() : "";
    if ((validator_ || task_->held_out()) && std::exchange(position_.best_data, judged) != judged) {
      position_.best_loss.reset();
    }
  }

  Status train() {
    if (status().finished()) {
      say(text("{} has finished its {} steps; more `steps` extend it", folder_.name(),
               position_.step));
      return status();
    }
    introduce();
    if (processes_.is_first()) {
      folder_.open_metrics(position_.step, plan_.steps);
      folder_.note_data(options_.data);
      config_->write();
    }
    task_->prepare(result(), device_);
    Loader loader(task_->data(),
                  {.batch_size = plan_.batch_size,
                   .seed = plan_.seed,
                   .part = stepper_->part(),
                   .workers = device_ == cpu ? 1 : std::clamp(num_threads() / 2, 1, 8),
                   .device = device_});
    loader.seek(first_step_ = position_.step);
    pace_.emplace(is_budgeting() ? std::optional(60 * *plan_.minutes) : std::nullopt);
    const Recipe recipe = task_->recipe();
    lap_ = Clock::now();
    for (bool is_asked_to_stop = false; !status().finished();) {
      const double share = optim::linear_lr(
          plan_.steps, {.warmup = recipe.warmup_steps, .hold = 0.5})(position_.step);
      unread_.push_back(step(loader.next(), share));
      ++position_.step;
      const bool waits = must_wait();
      if (waits) synchronize(device_);
      time_step();
      if (waits || status().finished()) read_figures();
      if (keeps_guide(recipe.guide_step)) stepper_->keep_guide(guide_of(stepper_->averaged()));
      if (is_due(options_.log_every) || validates()) log(plan_.lr * share);
      warnings_.pass();
      is_asked_to_stop |= processes_.any(callbacks_.on_step && !callbacks_.on_step(status()));
      if (is_asked_to_stop) read_figures();
      // A run that may be diverging keeps the checkpoint from before, so even a stop has to wait.
      if (position_.skipped_in_a_row > 0 && !status().finished()) continue;
      if (is_asked_to_stop || is_due(options_.save_every)) save();
      if (is_asked_to_stop) break;
      if (options_.sample_every > 0 && is_due(options_.sample_every)) sample();
    }
    if (status().finished()) conclude();
    if (const int64_t skipped = task_->data()->skipped(); skipped > 0) {
      warn(text("{} {} skipped", skipped, skipped == 1 ? "file was" : "files were"));
    }
    warnings_.pass();
    return status();
  }

 private:
  Stepper::Stepped step(const Batch& batch, double rate_share) {
    const kernels::Bf16Products rounding(rounds_products_);
    return stepper_->step(batch, rate_share);
  }

  void build(const TaskFactory& factory, const ModelSettings& base) {
    manual_seed(options_.seed.value_or(0));
    const TaskSetup setup = setup_from(options_, base);
    task_ = factory(setup);
    settings_ = settings_of(*task_, setup.options);
    plan_ = make_plan(options_, *task_);
    TrainOptions given = options_;
    if (rounds_products_) given.precision = bfloat16;
    config_.emplace(given, plan_);
  }

  void start(const TaskFactory& factory) {
    require(!options_.lora || !options_.init.empty(),
            "train: `lora` needs a model to adapt in `init`");
    const SavedModel init = options_.init.empty() ? SavedModel() : SavedModel::load(options_.init);
    const ScopedValue training(nn::models_are_for_training, device_ == cpu);
    if (!options_.init.empty()) check_start(options_.task, init);
    build(factory, init.settings);
    StateDict guide;
    if (!options_.init.empty()) guide = start_task(*task_, init, plan_.lora.has_value());
    make_stepper();
    stepper_->keep_guide(guide);
  }

  void make_stepper() {
    if (plan_.lora) add_adapters(task_->model(), *plan_.lora);
    task_->to(device_);
    stepper_.emplace(*task_, plan_, options_.precision, processes_);
  }

  void resume(const TaskFactory& factory) {
    const Checkpoint saved = Checkpoint::load(folder_.checkpoint_path());
    options_ = continued(options_, saved.plan, saved.position);
    SavedModel{.settings = saved.settings, .source = folder_.name()}.require_task(options_.task);
    build(factory, saved.settings);
    check_same_run(folder_.name(), saved, plan_, settings_);
    config_->resume(saved.plan, plan_, saved.position.step);
    if (plan_.minutes) config_->settle_steps(plan_.steps);
    make_stepper();
    stepper_->load_from(saved);
    position_ = saved.position;
    saved_step_ = position_.step;
  }

  void say(const std::string& line) const {
    if (callbacks_.on_message && processes_.is_first()) callbacks_.on_message(line);
  }

  void introduce() const {
    for (const std::string& line : described(*task_)) say(line);
    if (validator_) {
      for (const std::string& line : validator_->data().describe()) say("validation: " + line);
    }
    say(text("model: {} parameters{}", task_->model().parameter_count(),
             options_.init.empty() ? "" : ", from " + io::escaped(options_.init)));
    if (plan_.lora) {
      int64_t count = 0;
      for (const Tensor& x : task_->model().parameters())
        count += x.requires_grad() ? x.numel() : 0;
      say(text("adapters: rank {}, with the {} parameters that are trained", *plan_.lora, count));
    }
    say(device_ == cpu
            ? text("device: cpu, {} thread{}{}", num_threads(), num_threads() == 1 ? "" : "s",
                   rounds_products_ ? ", products in bfloat16" : "")
            : text("device: {}, {}", device_name(device_), options_.precision));
    if (processes_.size() > 1) say(text("{} processes share each batch", processes_.size()));
    say(described(plan_, is_budgeting()) +
        (position_.step > 0 ? text(", resumed at step {}", position_.step) : ""));
  }

  Status status() const {
    return {position_.step, plan_.steps, position_.loss, position_.validation_loss,
            position_.seconds};
  }

  bool is_due(int64_t every) const {
    return position_.step == plan_.steps || (every > 0 && position_.step % every == 0);
  }

  bool validates() const {
    if (options_.validate.empty() && !task_->held_out()) return false;
    if (options_.validate_every > 0) return is_due(options_.validate_every);
    const int64_t lines = std::clamp<int64_t>(options_.log_every, 1, plan_.steps);
    // What a task holds out is little, so the best step can be looked for more closely.
    const int64_t apart =
        options_.validate.empty() ? std::max<int64_t>(plan_.steps / 20, 200) : plan_.steps / 5;
    return is_due(std::max<int64_t>(apart / lines, 1) * lines);
  }

  /// While a budget is timed, the step that is due may move past the run.
  bool keeps_guide(int64_t wanted) const {
    const int64_t due = std::clamp(wanted, plan_.steps / 11, plan_.steps / 4);
    if (wanted == 0 || due < earliest_guide || plan_.lora) return false;
    return position_.step == due || (position_.step > due && !stepper_->has_guide());
  }

  bool is_budgeting() const { return plan_.minutes && !options_.steps; }

  /// A GPU is given the next steps before it has finished this one, unless something is due.
  bool must_wait() const {
    if (device_ == cpu || processes_.size() > 1 || std::ssize(unread_) == most_unread) return true;
    if (pace_ && pace_->steps() < most_unread) return true;
    return is_due(options_.log_every) || validates() || is_due(options_.save_every) ||
           is_due(options_.sample_every) || position_.skipped_in_a_row > 0;
  }

  void read_figures() {
    for (const Stepper::Stepped& stepped : std::exchange(unread_, {})) {
      const std::optional<Figures> figures = stepper_->figures(stepped);
      if (figures) divergence_.note(stepped.batch, figures->at("loss"));
      tally(stepped.batch.step + 1, figures);
    }
  }

  /// The first steps tell how many fit, or how long all will take.
  void time_step() {
    const Clock::time_point before = std::exchange(lap_, Clock::now());
    const double lap = std::chrono::duration<double>(lap_ - before).count();
    position_.seconds += lap;
    if (!pace_ || (device_ == cuda && position_.step <= first_step_ + gpu_warm_up)) return;
    // The first process's clock decides for all.
    pace_->add(first_processes(lap));
    if (is_budgeting()) {
      const double left = first_processes((60 * plan_.minutes.value_or(0)) -
                                          std::chrono::duration<double>(lap_ - begun_).count());
      plan_.steps = position_.step + steps_within(left, pace_->seconds());
      if (position_.step >= 3 && left <= 0) plan_.steps = position_.step;
      if (processes_.is_first()) folder_.set_steps(plan_.steps);
    }
    if (!pace_->is_settled() && 2 * pace_->steps() < plan_.steps) return;
    // The first step alone may be too slow to go by.
    if (is_budgeting() && position_.step < 3 && !status().finished()) return;
    const auto to_come = static_cast<double>(plan_.steps - position_.step);
    say(text("timed: {} steps of {:.3g} s, so about {} to go", plan_.steps, pace_->seconds(),
             duration_text(to_come * pace_->seconds())));
    pace_.reset();
  }

  double first_processes(double own) const {
    return processes_.gather(tensor(own, {.dtype = float64}))[0].item();
  }

  void tally(int64_t step, const std::optional<Figures>& figures) {
    if (figures) {
      for (const auto& [name, value] : *figures) {
        if (std::isfinite(value)) position_.sums[name] += value;
      }
      ++position_.summed_steps;
      position_.skipped_in_a_row = 0;
      return;
    }
    warn(text("step {} is skipped: its loss or a gradient is not finite", step));
    const int64_t skipped = ++position_.skipped_in_a_row;
    const int64_t limit = step == plan_.steps
                              ? std::min(max_skipped_at_the_end, (plan_.steps + 1) / 2)
                              : max_skipped_in_a_row;
    if (skipped >= limit) {
      give_up(text("{} steps in a row had a loss or a gradient that is not finite", skipped));
    }
  }

  [[noreturn]] void give_up(const std::string& reason) const {
    fail("training stopped at step {}: {}. {}; a lower `lr` may help", position_.step, reason,
         saved_step_ > 0 ? text("{} keeps its checkpoint of step {}", folder_.name(), saved_step_)
                         : "Nothing was saved");
  }

  void log(double lr) {
    Figures means = std::exchange(position_.sums, {});
    const int64_t count = std::exchange(position_.summed_steps, 0);
    for (auto& [name, sum] : means) sum /= static_cast<double>(count);
    position_.loss = count > 0 ? std::optional(means["loss"]) : std::nullopt;
    if (validates()) validate(means);
    if (!processes_.is_first()) return;
    io::Json line = io::Json::object({{"step", position_.step},
                                      {"loss", position_.loss},
                                      {"lr", lr},
                                      {"seconds", position_.seconds}});
    for (const auto& [name, mean] : means) line.set(name, mean);
    folder_.append_metrics(line.dump());
  }

  void validate(Figures& means) {
    if (processes_.is_first()) {
      const StateDict weights = stepper_->averaged();
      const Figures figures =
          validator_ ? (*validator_)(weights) : measure_held_out(*task_, weights, device_);
      for (const auto& [name, mean] : figures) means["validation_" + name] = mean;
      const std::string& remark = position_.remark = task_->remark(figures);
      if (!remark.empty()) say(text("step {}, held out: {}", position_.step, remark));
    }
    position_.validation_loss = first_processes(means["validation_loss"]);
    // The losses of phases that work against each other say nothing about which step is best.
    if (!processes_.is_first() || task_->phases().size() > 1) return;
    if (overfitting_.note(position_)) result().save_safetensors(folder_.best_path());
  }

  SavedModel result() const { return {settings_, stepper_->result()}; }

  void conclude() const {
    if (!processes_.is_first()) return;
    if (position_.best_loss) say(overfitting_.verdict(position_));
    if (options_.sample_every == 0) return;
    for (const std::string& line : task_->conclude(result(), plan_.steps, device_)) say(line);
  }

  void sample() {
    if (!processes_.is_first()) return;
    task_->write_samples(result(), folder_.samples_stem(position_.step), device_);
    folder_.show_samples(position_.step);
  }

  void save() {
    if (!processes_.is_first()) return;
    Checkpoint checkpoint = {.settings = settings_, .plan = plan_, .position = position_};
    stepper_->save_to(checkpoint);
    if (const auto fault = divergence_(*task_, checkpoint)) give_up(*fault);
    // The file is built in memory, and so takes the place of the step's idle buffers.
    allocator(cpu).release_cached();
    folder_.sync_metrics();
    if (plan_.minutes) config_->settle_steps(plan_.steps);
    config_->write();
    checkpoint.save(folder_.checkpoint_path());
    saved_step_ = position_.step;
  }

  Clock::time_point begun_ = Clock::now();
  TrainOptions options_;
  Callbacks callbacks_;
  Processes processes_;
  WarningRelay warnings_;
  Device device_;
  bool rounds_products_ = false;
  RunFolder folder_;
  OverfittingWatch overfitting_;
  std::unique_ptr<Task> task_;
  ModelSettings settings_;
  Plan plan_;
  std::optional<ConfigFile> config_;
  Position position_;
  std::optional<Stepper> stepper_;
  std::optional<Evaluator> validator_;
  std::optional<Pace> pace_;
  DivergenceCheck divergence_;
  std::vector<Stepper::Stepped> unread_;
  int64_t first_step_ = 0;
  int64_t saved_step_ = 0;
  Clock::time_point lap_;
};

}  // namespace

Status fit(const TrainOptions& options, const Callbacks& callbacks, const TaskFactory& factory) {
  const Processes processes;
  Status status;
  processes.together([&] {
    check_options(run_options, options);
    require(!options.minutes || !options.steps, "train: give `minutes` or `steps`, but not both");
    require(options.validate_input.empty() || !options.validate.empty(),
            "train: `validate_input` needs `validate`");
    require(options.minutes.value_or(1) > 0, "train: `minutes` must be above 0");
    const BorrowedRandom random;
    const BorrowedThreads threads(options.threads);
    status = Run(options, callbacks, factory, processes).train();
  });
  return status;
}

}  // namespace tapegrad::train
