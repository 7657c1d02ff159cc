#include "tapegrad/train/fit.h"

#include <gtest/gtest.h>
#include <sys/resource.h>
#include <unistd.h>

#include <chrono>
#include <cmath>
#include <csignal>
#include <set>
#include <thread>

#include "io/arrays/hdf5.h"
#include "io/file.h"
#include "io/folder.h"
#include "support/errors.h"
#include "support/runs.h"
#include "support/scratch.h"
#include "support/warnings.h"
#include "tapegrad/autograd/ops.h"
#include "tapegrad/core/error.h"
#include "tapegrad/nn/layers.h"
#include "train/loop/overfitting.h"
#include "train/run/checkpoint.h"
#include "train/run/run_folder.h"

namespace tapegrad::train {
namespace {

using test::logged;

struct Points : Dataset {
  int64_t size() const override { return 10; }
  Shape item_shape() const override { return {4}; }
  void read(int64_t index, Random& random, std::span<float> item) const override {
    for (float& value : item)
      value = static_cast<float>(0.1 * static_cast<double>(index) + random.next().uniform(0));
  }
};

/// Has every kind of state: weights, running statistics, and a buffer outside its state dict.
struct Net : nn::Module {
  nn::Linear& linear = add("linear", nn::Linear(4, 4));
  nn::BatchNorm1d& norm = add("norm", nn::BatchNorm1d(4));
  Tensor& drift = add_buffer("drift", zeros({4}), {.persistent = false});
};

struct Quirks {
  bool normalises = true;
  /// The steps, counted from 0, whose loss is infinite although its gradient is not.
  std::set<int64_t> bad_steps = {};
  /// The step whose batch is NaN.
  int64_t bad_batch = -1;
  bool holds_out = false;
  /// If set, the held-out loss is lowest after so many steps.
  std::optional<int64_t> turns_at = {};
};

class Denoising : public Task {
 public:
  explicit Denoising(Quirks quirks) : quirks_(std::move(quirks)) {
    net_.norm.requires_grad_(quirks_.normalises);
  }

  nn::Module& model() override { return net_; }
  std::shared_ptr<const Dataset> data() const override { return data_; }
  std::shared_ptr<const Dataset> held_out() const override {
    return quirks_.holds_out ? data_ : nullptr;
  }
  ModelSettings settings() const override { return {{"task", "points"}}; }
  Recipe recipe() const override {
    return {.steps = 15, .batch_size = 2, .lr = 0.02, .warmup_steps = 2};
  }

  Loss loss(const Batch& batch, Random& random) override {
    if (net_.training()) steps_ = batch.step + 1;
    if (!net_.training() && quirks_.turns_at) {
      return {tensor(1.0 + static_cast<double>(std::abs(steps_ - *quirks_.turns_at)))};
    }
    Tensor y = net_.linear(dropout(batch.images + randn_like(batch.images, random) * 0.1, 0.1));
    if (batch.step == quirks_.bad_batch) y = y * NAN;
    if (quirks_.normalises) y = net_.norm(y);
    const Tensor error = mse_loss(y + net_.drift, batch.images);
    return {error + (quirks_.bad_steps.contains(batch.step) ? INFINITY : 0), {{"mean", y.mean()}}};
  }
  void after_step(Random& random) override { net_.drift.add_(randn({4}, random), 0.01); }

 private:
  Quirks quirks_;
  int64_t steps_ = 0;
  Net net_;
  std::shared_ptr<Points> data_ = std::make_shared<Points>();
};

class Fit : public testing::Test {
 protected:
  Status train(const std::string& run, const Callbacks& callbacks = {}) {
    options.out = scratch / run;
    return fit(options, callbacks, factory);
  }

  static Callbacks stop_at(int64_t step) {
    return {.on_step = [=](const Status& status) { return status.step < step; }};
  }

  Checkpoint saved(const std::string& run) const {
    return Checkpoint::load(scratch / (run + "/checkpoint.h5"));
  }

  test::Scratch scratch;
  TrainOptions options = {.task = "points",
                          .data = "points",
                          .resume = true,
                          .device = cpu,
                          .threads = 1,
                          .log_every = 3};
  Quirks quirks;
  TaskFactory factory = [this](const TaskSetup&) { return std::make_unique<Denoising>(quirks); };
};

TEST_F(Fit, ABudgetBecomesStepsThatAreStoredAndResumedExactly) {
  options.minutes = 0.004;
  options.save_every = options.log_every = 0;
  std::string said;
  bool is_timed = false;
  const Status stopped = train("budget", {.on_message =
                                              [&](const std::string& line) {
                                                said += line + "\n";
                                                is_timed |= line.starts_with("timed");
                                              },
                                          .on_step = [&](const Status&) { return !is_timed; }});
  EXPECT_NE(said.find("training: 0.24 seconds"), std::string::npos) << said;
  EXPECT_NE(said.find("timed: " + std::to_string(stopped.steps) + " steps"), std::string::npos);
  EXPECT_EQ(saved("budget").plan.steps, stopped.steps);
  EXPECT_EQ(train("budget").step, stopped.steps);

  options.minutes = std::nullopt;
  options.steps = stopped.steps;
  train("steps");
  EXPECT_TRUE(test::same_run(scratch / "budget", scratch / "steps"));
}

TEST_F(Fit, AnotherBudgetExtendsARunAtItsOwnPace) {
  train("run");
  Checkpoint checkpoint = saved("run");
  checkpoint.position.seconds = 30;
  checkpoint.save(scratch / "run/checkpoint.h5");
  options.minutes = 1;
  EXPECT_EQ(train("run").step, 27);
  EXPECT_EQ(train("run").step, 27);
}

TEST_F(Fit, RefusesABudgetOfNothingOrBesideSteps) {
  options.minutes = 0;
  EXPECT_ERROR(train("run"), "`minutes`", "above 0");
  options.minutes = 1;
  options.steps = 5;
  EXPECT_ERROR(train("run"), "`minutes` or `steps`");
}

TEST_F(Fit, ValidatingOnWhatTheTaskHoldsOutChangesNothing) {
  train("plain");
  quirks.holds_out = true;
  options.validate_every = 3;
  train("validated");
  EXPECT_EQ(logged(options.out, "validation_loss").size(), 5);
  EXPECT_TRUE(test::same_state(saved("validated").model, saved("plain").model));
  EXPECT_TRUE(test::same_state(saved("validated").ema, saved("plain").ema));
}

TEST_F(Fit, KeepsTheBestWeightsAndSaysWhenTrainingStopsHelping) {
  quirks = {.holds_out = true, .turns_at = 6};
  options.validate_every = 3;
  train("early", stop_at(6));
  const test::Warnings warnings;
  train("run", stop_at(7));
  std::string last;
  train("run", {.on_message = [&](const std::string& line) { last = line; }});
  EXPECT_EQ(warnings.count("no longer helps"), 1);
  EXPECT_NE(last.find("since step 6"), std::string::npos) << last;
  EXPECT_TRUE(test::same_state(SavedModel::load(scratch / "run/best.safetensors").weights,
                               saved("early").ema));
}

TEST(OverfittingWatch, WarnsOfARiseOnlyWhenItLasts) {
  const test::Warnings warnings;
  OverfittingWatch watch("best");
  Position position;
  const auto warned_after = [&](int64_t step, double loss) {
    position.step = step;
    position.validation_loss = loss;
    watch.note(position);
    return warnings.count("no longer helps");
  };
  EXPECT_EQ(warned_after(1450, 0.68), 0);
  EXPECT_EQ(warned_after(1740, 0.76), 0);
  EXPECT_EQ(warned_after(2000, 0.5), 0);
  EXPECT_EQ(warned_after(3000, 0.55), 1);
}

TEST(OverfittingWatch, TakesALowInTheLastTenthOfARunAsOneAtItsEnd) {
  const auto verdict = [](int64_t best_step) {
    Position position;
    position.step = 1000;
    position.validation_loss = 1.001;
    position.best_loss = 1;
    position.best_step = best_step;
    return OverfittingWatch("best").verdict(position);
  };
  EXPECT_TRUE(verdict(900).ends_with("a longer run may do better"));
  EXPECT_TRUE(verdict(899).ends_with("more data would"));
}

TEST_F(Fit, LowersTheLossAndLogsAtEachInterval) {
  options.steps = 100;
  options.log_every = 40;
  quirks.normalises = false;
  EXPECT_TRUE(train("run").finished());
  EXPECT_EQ(logged(options.out, "step"), (std::vector<double>{40, 80, 100}));
  EXPECT_EQ(logged(options.out, "mean").size(), 3);
  EXPECT_DOUBLE_EQ(logged(options.out, "lr")[0], 0.02);
  EXPECT_NEAR(logged(options.out, "lr")[2], 0.02 / 50, 1e-12);
  EXPECT_GT(logged(options.out, "seconds")[2], logged(options.out, "seconds")[0]);
  options.lr = 0;
  train("frozen");
  EXPECT_LT(logged(scratch / "run", "loss").back(), logged(scratch / "frozen", "loss").back() / 2);
}

TEST_F(Fit, ResumingInANewProcessEndsOnTheSameBits) {
  options.validate = "points";
  train("whole");
  for (const int64_t step : {5, 7}) {
    const std::string run = std::to_string(step);
    EXPECT_EQ(train(run, stop_at(step)).step, step);
    EXPECT_EXIT(_exit(train(run).finished() ? 0 : 1), testing::ExitedWithCode(0), "");
    EXPECT_TRUE(test::same_run(scratch / "whole", scratch / run));
  }
}

TEST_F(Fit, ResumingDropsTheLinesAfterTheCheckpoint) {
  options.save_every = 4;
  train("whole");
  const Callbacks crash = {
      .on_step = [](const Status& status) { return status.step < 7 || raise(SIGKILL) != 0; }};
  EXPECT_EXIT(train("run", crash), testing::KilledBySignal(SIGKILL), "");
  EXPECT_EQ(saved("run").position.step, 4);
  scratch.write("run/metrics.jsonl",
                io::read_file(scratch / "run/metrics.jsonl") + "{\"step\": 9, \"lo");
  train("run");
  EXPECT_TRUE(test::same_run(scratch / "whole", scratch / "run"));
}

TEST_F(Fit, AKillOrAFailureWhileSavingKeepsTheCheckpoint) {
  train("run", stop_at(5));
  Checkpoint next = saved("run");
  next.position.step = 6;
  const std::string path = scratch / "run/checkpoint.h5";
  const std::string before = io::read_file(path);
  // Passing the limit raises SIGXFSZ, which kills the process at exactly that byte.
  const auto save_within = [&](size_t bytes) {
    const rlimit none = {0, 0};
    const rlimit limit = {bytes, bytes};
    setrlimit(RLIMIT_CORE, &none);
    setrlimit(RLIMIT_FSIZE, &limit);
    next.save(path);
  };
  for (const size_t bytes : {size_t{0}, before.size() / 2, before.size() - 1}) {
    EXPECT_EXIT(save_within(bytes), testing::KilledBySignal(SIGXFSZ), "");
    EXPECT_EQ(io::read_file(path), before);
  }
  const auto fail_to_save = [&] {
    signal(SIGXFSZ, SIG_IGN);
    _exit(test::fails_with([&] { save_within(before.size() / 2); }, {"checkpoint.h5"}) ? 0 : 1);
  };
  EXPECT_EXIT(fail_to_save(), testing::ExitedWithCode(0), "");
  EXPECT_EQ(io::read_file(path), before);
  EXPECT_EXIT((save_within(before.size()), raise(SIGKILL)), testing::KilledBySignal(SIGKILL), "");
  EXPECT_EQ(saved("run").position.step, 6);
}

TEST_F(Fit, PartsOfABatchTakeTheSameStep) {
  quirks.normalises = false;
  options.batch_size = 7;
  train("whole");
  options.accumulate = 3;
  train("parts");
  EXPECT_TRUE(test::same_state(saved("whole").model, saved("parts").model, 1e-5));
  EXPECT_NEAR(logged(scratch / "whole", "loss")[4], logged(scratch / "parts", "loss")[4], 1e-5);
  options.accumulate = 8;
  EXPECT_ERROR(train("more"), "batch of 7", "8 parts");
}

TEST_F(Fit, AFinishedRunIsLeftAloneUnlessExtended) {
  train("run");
  const std::string before = io::read_file(scratch / "run/checkpoint.h5");
  options.steps = 10;
  EXPECT_TRUE(train("run").finished());
  options.resume = false;
  EXPECT_ERROR(train("run"), "`resume`");
  EXPECT_EQ(io::read_file(scratch / "run/checkpoint.h5"), before);
  options.resume = true;
  options.steps = 18;
  train("run");
  EXPECT_EQ(logged(options.out, "step"), (std::vector<double>{3, 6, 9, 12, 15, 18}));
}

TEST_F(Fit, OnlyOneTrainingHoldsARunButAnyoneMayRead) {
  options.save_every = 1;
  train("run", {.on_step = [&](const Status& status) {
          if (status.step == 2) {
            EXPECT_ERROR(fit(options, {}, factory), "another training");
            EXPECT_EQ(SavedModel::load(options.out).task(), "points");
          }
          return status.step < 2;
        }});
}

TEST_F(Fit, WaitsForATrainingThatIsEnding) {
  std::optional<RunFolder> ending(std::in_place, scratch / "run", true);
  ending->open_metrics(0, 15);
  const std::jthread end([&] {
    std::this_thread::sleep_for(std::chrono::milliseconds(300));
    ending.reset();
  });
  EXPECT_TRUE(train("run").finished());
}

TEST_F(Fit, AStepThatIsNotFiniteChangesNoWeightAndNoStatistic) {
  for (const Quirks& bad : {Quirks{.bad_steps = {14}}, Quirks{.bad_batch = 14}}) {
    const test::Warnings warnings;
    const std::string run = std::to_string(bad.bad_batch);
    quirks = bad;
    train(run, stop_at(14));
    const Checkpoint before = saved(run);
    EXPECT_TRUE(train(run).finished());
    EXPECT_EQ(warnings.count("step 15 is skipped: its loss or a gradient is not finite"), 1);
    EXPECT_EQ(saved(run).position.step, 15);
    EXPECT_TRUE(test::same_state(saved(run).model, before.model));
    EXPECT_TRUE(test::same_state(saved(run).ema, before.ema));
  }
}

TEST_F(Fit, ARunThatDivergesKeepsItsLastGoodCheckpoint) {
  const test::Warnings warnings;
  options.steps = 60;
  options.save_every = 2;
  quirks.bad_steps = {3};
  for (int64_t step = 8; step < 60; ++step) quirks.bad_steps.insert(step);
  EXPECT_EQ(train("run", {.on_step = [](const Status& now) { return now.step != 4; }}).step, 5);
  EXPECT_ERROR(train("run"), "25 steps in a row", "checkpoint of step 8");
  // Neither a stop nor the end of the run saves over it.
  EXPECT_ERROR(train("run", stop_at(12)), "25 steps in a row", "checkpoint of step 8");
  options.steps = 11;
  EXPECT_ERROR(train("run"), "3 steps in a row", "checkpoint of step 8");
  EXPECT_EQ(saved("run").position.step, 8);
}

TEST_F(Fit, AFinalStepThatBlowsUpKeepsTheCheckpoint) {
  quirks.normalises = false;
  train("run");
  options.steps = 16;
  for (const auto& [lr, reason] : {std::pair{1e30, "not finite"}, {1e9, "diverged"}}) {
    options.lr = lr;
    EXPECT_ERROR(train("run"), reason, "checkpoint of step 15");
    EXPECT_EQ(saved("run").position.step, 15);
  }
}

TEST_F(Fit, OverwritingStartsAfreshAndLeavesNothingOfTheOldRun) {
  options.resume = false;
  train("run");
  scratch.write("run/samples/000015.png", "old");
  const std::string favourite = scratch.write("run/samples/000015-best.png", "mine");
  scratch.write("run/samples/favourite.png", "mine");
  options.seed = 1;
  train("fresh");
  options.overwrite = true;
  options.init = scratch / "run";
  EXPECT_ERROR(train("run"), "is the input");
  options.init = "";
  train("run");
  EXPECT_TRUE(test::same_run(scratch / "fresh", scratch / "run"));
  EXPECT_FALSE(io::exists(scratch / "run/samples/000015.png"));
  EXPECT_TRUE(io::exists(favourite));
  EXPECT_TRUE(io::exists(scratch / "run/samples/favourite.png"));
}

TEST_F(Fit, ARunReplacesNoOtherProgramsFiles) {
  scratch.write("plots/loss.svg", "mine");
  EXPECT_ERROR(train("plots"), "loss.svg exists", "`overwrite`");
  scratch.write("logs/metrics.jsonl", "{\"epoch\": 1}\n");
  EXPECT_ERROR(train("logs"), "metrics.jsonl exists", "`overwrite`");
}

TEST_F(Fit, ARunLiesInItsDataOnlyWhereItHidesNoneOfIt) {
  scratch.write("data/cats/a.png", "x");
  options.data = scratch / "data";
  EXPECT_ERROR(train("data"), "is the input");
  EXPECT_ERROR(train("data/cats"), "lies in the input");
  train("data/run", stop_at(3));
  EXPECT_TRUE(train("data/run").finished());
  options.data = scratch / "project/samples/";
  EXPECT_ERROR(train("project"), "is the input");
}

TEST_F(Fit, DamageIsReportedOrHarmless) {
  train("run");
  const Checkpoint whole = saved("run");
  const std::string bytes = io::read_file(scratch / "run/checkpoint.h5");
  int reported = 0;
  for (size_t at = 0; at < bytes.size(); at += bytes.size() / 60) {
    std::string damaged = bytes;
    damaged[at] ^= 4;
    scratch.write("run/checkpoint.h5", damaged);
    try {
      const Checkpoint read = saved("run");
      EXPECT_TRUE(read.settings == whole.settings && read.position.step == 15 &&
                  read.plan.lr == 0.02)
          << at;
      EXPECT_TRUE(test::same_state(read.model, whole.model) &&
                  test::same_state(read.ema, whole.ema) &&
                  test::same_state(read.optimizer, whole.optimizer))
          << at;
    } catch (const Error&) {
      ++reported;
      EXPECT_ERROR(SavedModel::load(scratch / "run"), "checkpoint.h5");
    }
  }
  EXPECT_GT(reported, 30);
  scratch.write("run/checkpoint.h5", bytes.substr(0, bytes.size() / 2));
  EXPECT_ERROR(train("run"), "checkpoint.h5");
}

TEST_F(Fit, RefusesANewerFormat) {
  io::Hdf5Writer file(scratch / "run/checkpoint.h5");
  file.set_integer_attribute("/", "format_version", format_version + 1);
  file.commit();
  EXPECT_ERROR(train("run"), "format_version", "newer");
  EXPECT_ERROR(SavedModel::load(scratch / "run"), "format_version", "newer");
}

TEST_F(Fit, AFailedStartLeavesNothing) {
  factory = make_task;
  EXPECT_ERROR(train("run"), "task", "points");
  EXPECT_FALSE(io::exists(options.out));
  options.steps = 0;
  EXPECT_ERROR(train("run"), "steps", "at least 1");
}

}  // namespace
}  // namespace tapegrad::train
