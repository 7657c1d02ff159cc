#include <gtest/gtest.h>
#include <unistd.h>

#include <chrono>
#include <csignal>
#include <fstream>
#include <thread>

#include "cli/program.h"
#include "core/check.h"
#include "io/file.h"
#include "io/folder.h"
#include "support/runs.h"
#include "tapegrad/autograd/media.h"
#include "tapegrad/autograd/ops.h"
#include "tapegrad/core/back_ends.h"
#include "train/run/checkpoint.h"

namespace tapegrad::test {
namespace {

using namespace std::chrono_literals;

const Arguments two = {TAPEGRAD_TESTS_DIR "/support/two-processes"};

size_t times(const std::string& phrase, const std::string& all) {
  size_t count = 0;
  for (size_t at = all.find(phrase); at != std::string::npos; at = all.find(phrase, at + 1))
    ++count;
  return count;
}

class Launched : public testing::Test {
 protected:
  Launched() {
    manual_seed(0);
    for (int i = 0; i < 6; ++i) {
      save_image(scratch / text("image/{}/{}.png", i % 2, i), rand({3, 4, 4}));
      save_audio(scratch / text("codec/{}.wav", i), 0.2 * randn({200}), 8000);
    }
    scratch.write("image.json", R"({"block_out_channels": [8, 8], "norm_num_groups": 2,
        "down_block_types": ["DownBlock2D", "DownBlock2D"], "layers_per_block": 1, "dropout": 0.1,
        "up_block_types": ["UpBlock2D", "UpBlock2D"]})");
    scratch.write("codec.json", R"({"segment_samples": 120, "channels": 2, "strides": [2, 3],
        "latent_channels": 4, "codebooks": 2, "codebook_size": 64, "stft_sizes": [32, 16]})");
  }

  Arguments train(const std::string& name, int steps, const std::string& task = "image") const {
    return Arguments{"train", task, "--data", scratch / task, "--out", scratch / name} +
           Arguments{"--model", scratch / (task + ".json"), "--steps", std::to_string(steps)} +
           Arguments{"--batch-size", "5", "--log-every", "1", "--sample-every", "0"};
  }

  int64_t saved_step(const std::string& name) const {
    return train::Checkpoint::load(scratch / (name + "/checkpoint.h5")).position.step;
  }

  Scratch scratch;
};

TEST_F(Launched, WithoutTheBackEndIsAnErrorAndTrainsNothing) {
  // A copy of the library has no back end beside it.
  const std::string bin =
      std::string(TAPEGRAD_PROGRAM).substr(0, std::string(TAPEGRAD_PROGRAM).rfind('/'));
  const std::string copy =
      scratch.write("lib/libtapegrad.so.0", io::read_file(bin + "/../lib/libtapegrad.so"));
  const Arguments alone = {"/usr/bin/env", "LD_LIBRARY_PATH=" + copy.substr(0, copy.rfind('/')),
                           "OMPI_COMM_WORLD_SIZE=2"};
  EXPECT_TRUE(Program(train("run", 1), -1, alone)
                  .wait()
                  .is(1, {"one of 2 processes", "scripts/setup mpi"}));
  EXPECT_FALSE(io::exists(scratch / "run"));
}

class TwoProcesses : public Launched {
 protected:
  void SetUp() override {
    if (!is_built("mpi")) GTEST_SKIP() << "there is no MPI back end; run scripts/setup mpi";
  }

  static Outcome run_two(const Arguments& arguments) { return Program(arguments, -1, two).wait(); }

  void expect_alike(const std::string& key) const {
    const std::vector<double> one = logged(scratch / "one", key);
    const std::vector<double> both = logged(scratch / "two", key);
    ASSERT_FALSE(one.empty());
    ASSERT_EQ(both.size(), one.size());
    for (size_t i = 0; i < one.size(); ++i) EXPECT_NEAR(both[i], one[i], 2e-3) << key << ", " << i;
  }

  /// Sends a signal to the second process of a run, once that has a checkpoint.
  Outcome signal_the_second(int signal) const {
    const Arguments noting = {"sh", "-c", R"(echo $$ > "$0$OMPI_COMM_WORLD_RANK"; exec "$@")",
                              scratch / "pid"};
    Program job(train("run", 1'000'000) + Arguments{"--save-every", "2"}, -1, two + noting);
    for (int tries = 0; tries < 20'000 && !io::exists(scratch / "run/checkpoint.h5"); ++tries) {
      std::this_thread::sleep_for(10ms);
    }
    if (int pid = 0; std::ifstream(scratch / "pid1") >> pid) kill(pid, signal);
    return job.wait();
  }
};

TEST_F(TwoProcesses, FollowOneProcessAndSpeakOnce) {
  const Arguments more = {"--conditional",    "--flip",         "--validate",
                          scratch / "unseen", "--sample-every", "6"};
  for (int i = 0; i < 4; ++i)
    save_image(scratch / text("unseen/{}/{}.png", i % 2, i), rand({3, 4, 4}));
  scratch.write("unseen/0/broken.png", "not an image");
  scratch.write("image/0/damaged.png", "not an image");
  ASSERT_TRUE(run(train("one", 6) + more).is(0));
  const Outcome outcome = run_two(train("two", 6) + more + Arguments{"--accumulate", "3"});
  ASSERT_TRUE(outcome.is(0, {"2 processes"}));
  for (const char* key : {"loss", "grad_norm", "validation_loss"}) expect_alike(key);
  EXPECT_EQ(outcome.out, scratch / "two" + "\n");
  for (const char* once : {"training: ", "step 6/6", "damaged.png", "broken.png"}) {
    EXPECT_EQ(times(once, outcome.err), 1) << outcome.err;
  }
  EXPECT_TRUE(io::exists(scratch / "two/samples/000006.png"));
}

TEST_F(TwoProcesses, FollowOneProcessWithMuon) {
  const Arguments muon = {"--optimizer", "muon", "--lr", "0.02"};
  ASSERT_TRUE(run(train("one", 6) + muon).is(0));
  ASSERT_TRUE(run_two(train("two", 6) + muon).is(0, {"2 processes", "Muon"}));
  for (const char* key : {"loss", "grad_norm"}) expect_alike(key);
}

TEST_F(TwoProcesses, MayOutnumberTheSamples) {
  const Arguments one_sample = {"--batch-size", "1"};
  ASSERT_TRUE(run(train("one", 4) + one_sample).is(0));
  ASSERT_TRUE(run_two(train("two", 4) + one_sample).is(0));
  for (const char* key : {"loss", "grad_norm"}) expect_alike(key);
}

TEST_F(TwoProcesses, KeepTheCodebooksOfOne) {
  // Idle codes are revived at step 20.
  ASSERT_TRUE(run(train("one", 22, "codec")).is(0));
  ASSERT_TRUE(run_two(train("two", 22, "codec")).is(0));
  for (const char* key : {"loss", "codes_in_use"}) expect_alike(key);
  EXPECT_TRUE(same_state(train::Checkpoint::load(scratch / "one/checkpoint.h5").buffers,
                         train::Checkpoint::load(scratch / "two/checkpoint.h5").buffers, 2e-3));
}

TEST_F(TwoProcesses, TakeTurnsWithOneOnARun) {
  for (const int steps : {2, 4, 6}) {
    const Arguments resume = {"--resume"};
    ASSERT_TRUE(run(train("one", steps) + resume).is(0));
    const Arguments arguments = train("two", steps) + resume;
    ASSERT_TRUE((steps == 4 ? run_two(arguments) : run(arguments)).is(0));
  }
  expect_alike("loss");
}

TEST_F(TwoProcesses, BothEndOnTheErrorOfTheFirst) {
  ASSERT_TRUE(run(train("run", 1)).is(0));
  const Outcome outcome = run_two(train("run", 2));
  EXPECT_TRUE(outcome.is(1, {"--resume"}));
  EXPECT_EQ(times("error: ", outcome.err), 1) << outcome.err;
}

TEST_F(TwoProcesses, RefuseToTrainDifferentRuns) {
  const Arguments seeding = {"sh", "-c", R"(exec "$@" --seed "$OMPI_COMM_WORLD_RANK")", "sh"};
  EXPECT_TRUE(Program(train("run", 2), -1, two + seeding)
                  .wait()
                  .is(1, {"(--seed) is 0 in the first and 1"}));
  EXPECT_FALSE(io::exists(scratch / "run"));
}

TEST_F(TwoProcesses, WarnWhenBoundToOneCore) {
  if (sysconf(_SC_NPROCESSORS_ONLN) == 1) GTEST_SKIP() << "this machine has only one core";
  const Arguments binding = {"taskset", "--cpu-list", std::to_string(sched_getcpu())};
  const Outcome outcome = Program(train("run", 1), -1, two + binding).wait();
  EXPECT_TRUE(outcome.is(0));
  EXPECT_EQ(times("bound to one core", outcome.err), 1) << outcome.err;
}

TEST_F(TwoProcesses, BothStopAndSaveWhenOneIsAsked) {
  const Outcome outcome = signal_the_second(SIGTERM);
  ASSERT_TRUE(outcome.is(1, {"Stopped and saved"}));
  EXPECT_EQ(saved_step("run"), logged(scratch / "run", "step").back());
}

TEST_F(TwoProcesses, ADeathEndsTheJobWithTheCheckpointWhole) {
  ASSERT_TRUE(signal_the_second(SIGKILL).is(128 + SIGKILL));
  const int steps = static_cast<int>(saved_step("run")) + 1;
  ASSERT_TRUE(run(train("run", steps) + Arguments{"--resume"}).is(0, {"resumed"}));
  EXPECT_EQ(logged(scratch / "run", "step").size(), steps);
}

}  // namespace
}  // namespace tapegrad::test
