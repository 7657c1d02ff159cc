#include <filesystem>

#include "examples/dcgan.h"
#include "io/arrays/hdf5.h"
#include "support/chase.h"
#include "support/errors.h"
#include "support/lion.h"
#include "support/runs.h"
#include "support/scratch.h"
#include "support/warnings.h"
#include "train/run/checkpoint.h"

namespace tapegrad::train {
namespace {

using test::Chase;

class Phases : public testing::Test {
 protected:
  /// Trains up to step `stop` of `steps`.
  Checkpoint train(const std::string& run, int64_t stop, int64_t steps) {
    options.out = scratch / run;
    options.steps = steps;
    fit(options, {.on_step = [=](const Status& status) { return status.step < stop; }}, factory);
    return Checkpoint::load(options.out + "/checkpoint.h5");
  }

  test::Scratch scratch;
  TrainOptions options = {.task = "chase",
                          .data = scratch / "data",
                          .resume = true,
                          .batch_size = 4,
                          .device = cpu,
                          .threads = 1,
                          .log_every = 1};
  std::function<void(Chase&)> change = [](Chase& /*task*/) {};
  TaskFactory factory = [this](const TaskSetup& /*setup*/) {
    auto task = std::make_unique<Chase>();
    change(*task);
    return task;
  };
};

TEST_F(Phases, EachTrainsOnlyItsComponentsFromWhereTheLastLeftTheOthers) {
  const Checkpoint saved = train("run", 2, 10);
  EXPECT_EQ(saved.model.at("value").item(), 0.75);
  EXPECT_EQ(saved.model.at("follower/value").item(), 0.5);
  EXPECT_EQ(test::logged(options.out, "leader_loss"), (std::vector{1.0, 0.25}));
  EXPECT_EQ(test::logged(options.out, "follower_grad_norm"), (std::vector{1.0, 1.0}));
  EXPECT_EQ(test::logged(options.out, "loss"), (std::vector{1.25, 0.5}));
  EXPECT_NE(test::logged(options.out, "leader_noise"), test::logged(options.out, "follower_noise"));
  // The second update moves each average the share 2^-0.6.
  EXPECT_NEAR(saved.ema.at("value").item(), 0.5 + (0.25 * std::pow(2, -0.6)), 1e-6);
  EXPECT_NEAR(saved.ema.at("follower/value").item(), 0.25 + (0.25 * std::pow(2, -0.6)), 1e-6);
  EXPECT_NEAR(evaluate(SavedModel::load(options.out), {.data = "any"}, factory).at("leader_loss"),
              std::pow(saved.ema.at("value").item() - 1, 2), 1e-6);
}

TEST_F(Phases, ACheckpointHoldsEachComponentByNameAndNoStateForAFrozenOne) {
  change = [](Chase& task) { task.optimizer = {}; };
  const StateDict state = train("run", 1, 10).optimizer;
  EXPECT_TRUE(state.contains("leader.first_moment.value"));
  EXPECT_FALSE(state.contains("leader.first_moment.guide/value"));
  const io::Hdf5Reader file(options.out + "/checkpoint.h5");
  EXPECT_EQ(file.members("ema"), std::vector<std::string>{"value"});
  EXPECT_NEAR(Tensor(file.read("components/follower/model/value")).item(), 0.25, 1e-6);
  EXPECT_TRUE(file.has("components/guide/ema/value"));
}

TEST_F(Phases, OneThatIsNotFiniteChangesNothingAndTheStepCountsAsSkipped) {
  const test::Warnings warnings;
  change = [](Chase& task) { task.bad_step = 1; };
  EXPECT_EQ(train("run", 3, 10).model.at("follower/value").item(), (0.25 + 0.875) / 2);
  EXPECT_EQ(warnings.count("step 2 is skipped: its loss or a gradient is not finite"), 1);
}

TEST_F(Phases, SeveralNeedNamesOfTheirOwn) {
  for (const char* name : {"", "leader", "a.b"}) {
    change = [name](Chase& task) { task.second_name = name; };
    EXPECT_ERROR(train("run", 1, 1), "name of its own");
  }
}

TEST_F(Phases, WhatNoCheckpointCouldHoldIsRefusedBeforeTheFirstStep) {
  const Callbacks never = {
      .on_step = [](const Status& /*status*/) -> bool { throw Error("a step"); }};
  options.out = scratch / "run";
  change = [](Chase& task) { task.second = &task.outsider; };
  EXPECT_ERROR(fit(options, never, factory), "follower", "part of model()");
  change = [](Chase& task) { task.second = nullptr; };
  EXPECT_ERROR(fit(options, never, factory), "follower", "part of model()");
  change = [](Chase& task) {
    task.optimizer = [](const auto& parameters, double /*lr*/, const auto& /*step*/) {
      return std::make_unique<optim::SGD>(parameters);
    };
  };
  EXPECT_ERROR(fit(options, never, factory), "StepOptions");
}

TEST_F(Phases, AStartFromAModelKeepsANewComponentAndNamesADroppedOne) {
  const test::Warnings warnings;
  Chase task;
  task.guide.value.fill_(7);
  task.start_from({.weights = {{"value", full({1}, 2)},
                               {"follower/value", full({1}, 3)},
                               {"critic/value", full({1}, 4)}}});
  EXPECT_EQ(cat({task.leader.value, task.follower.value, task.guide.value}).to_vector<double>(),
            (std::vector{2.0, 3.0, 7.0}));
  EXPECT_EQ(warnings.count("\"critic\", which this run drops"), 1);
}

TEST_F(Phases, AUsersOptimiserTrainsAndResumesToTheSameBits) {
  change = [](Chase& task) {
    task.optimizer = [](const auto& parameters, double lr, const auto& step) {
      return std::make_unique<test::Lion>(parameters, lr, step);
    };
  };
  // Lion steps by the sign of the gradient alone.
  EXPECT_EQ(train("broken", 2, 12).model.at("value").item(), 0.5);
  train("broken", 12, 12);
  train("whole", 12, 12);
  EXPECT_TRUE(test::same_run(scratch / "whole", scratch / "broken"));
}

TEST_F(Phases, TheGanOfTheExamplesResumesToTheSameBits) {
  std::filesystem::create_directory(options.data);
  for (const char* name : {"a", "b", "c"}) {
    save_image(options.data + "/" + name + ".png", rand({1, 28, 28}));
  }
  options.task = "dcgan";
  options.accumulate = 2;
  options.sample_every = 0;
  factory = dcgan::make;
  const Checkpoint early = train("broken", 1, 3);
  const Checkpoint late = train("broken", 3, 3);
  train("whole", 3, 3);
  EXPECT_TRUE(test::same_run(scratch / "whole", scratch / "broken"));
  EXPECT_GT(test::logged(options.out, "critic_r1").at(0), 0);
  EXPECT_GT(
      evaluate(SavedModel::load(options.out), {.data = options.data}, factory).at("critic_r1"), 0);
  for (const char* name : {"0.weight", "critic/0.weight"}) {
    EXPECT_FALSE(equal(early.model.at(name), late.model.at(name))) << name;
  }
}

}  // namespace
}  // namespace tapegrad::train
