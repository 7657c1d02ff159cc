#include <filesystem>

#include "cli/program.h"
#include "io/file.h"
#include "io/folder.h"
#include "io/toml.h"
#include "support/errors.h"
#include "support/runs.h"
#include "tapegrad/tapegrad.h"

namespace tapegrad::test {
namespace {

class Settings : public testing::Test {
 protected:
  Settings() {
    for (const char* name : {"a/1.png", "a/2.png", "b/3.png"})
      save_image(scratch / (data + "/" + name), rand({3, 8, 8}));
    scratch.write("unet.json", R"({"block_out_channels": [8], "norm_num_groups": 4})");
  }

  std::string file(const std::string& more) const {
    return scratch.write("my.toml", "task = 'image'\nmodel = 'unet.json'\nsample-every = 0\n" +
                                        io::toml_line("data", data) + more);
  }
  Outcome train(const std::string& config, const std::string& out,
                const Arguments& flags = {}) const {
    return run(Arguments{"train", "--config", config, "--out", scratch / out} + flags);
  }

  Scratch scratch;
  std::string data = "a \"folder\" \\ é\n# x";
};

TEST_F(Settings, FlagsWinAndARunsOwnFileRepeatsItToTheBit) {
  const std::string config = file(
      "minutes = 5\nflip = true\nconditional = true\nlr = 1e-3\nbatch_size = 0\npixel_art = "
      "false\n");
  ASSERT_TRUE(
      train(config, "run",
            {"--steps", "3", "--flip=false", "--batch-size", "2", "--seed", "18446744073709551615"})
          .is(0));
  const Json written = io::read_toml(scratch / "run/config.toml");
  EXPECT_EQ(written["steps"], 3);
  EXPECT_EQ(written["lr"], 1e-3);
  EXPECT_EQ(written["data"], scratch / data);
  EXPECT_EQ(written["out"], ".");
  EXPECT_FALSE(written.has("flip") || written.has("minutes"));
  ASSERT_TRUE(train(scratch / "run/config.toml", "again").is(0));
  EXPECT_TRUE(same_run(scratch / "run", scratch / "again"));
}

TEST_F(Settings, ABudgetIsRepeatedAsItsSteps) {
  ASSERT_TRUE(train(file("minutes = 0.01\nbatch_size = 2\n"), "run").is(0));
  const Json written = io::read_toml(scratch / "run/config.toml");
  EXPECT_EQ(written["steps"],
            train::run_info(scratch / "run").value_or(train::RunInfo()).status.step);
  EXPECT_EQ(written["core_minutes"], 0.01 * written.get<int>("threads"));
  ASSERT_TRUE(train(scratch / "run/config.toml", "again").is(0));
  EXPECT_TRUE(same_run(scratch / "run", scratch / "again"));
}

TEST_F(Settings, AResumeKeepsWhatItLeavesOutAndNotesWhatItChanges) {
  ASSERT_TRUE(train(file("steps = 2\nbatch_size = 2\n"), "run").is(0));
  const std::string before = std::exchange(data, "moved");
  std::filesystem::rename(scratch / before, scratch / data);
  ASSERT_TRUE(run({"train", "image", "--data", scratch / data, "--out", scratch / "run", "--resume",
                   "--steps", "3", "--sample-every", "0"})
                  .is(0));
  const std::string path = scratch / "run/config.toml";
  EXPECT_EQ(io::read_toml(path)["model"], scratch / "unet.json");
  EXPECT_EQ(io::read_toml(path)["steps"], 3);
  EXPECT_EQ(io::read_toml(path)["data"], scratch / "moved");
  EXPECT_TRUE(io::read_file(path).ends_with("# Up to step 2, the run had steps = 2\n"));
}

TEST_F(Settings, AUsersFileInTheRunsFolderIsNeverLost) {
  const std::string own = "# Mine.\ntask = 'image'\nsteps = 1\nbatch_size = 1\nsample_every = 0\n";
  const std::string path = scratch.write("run/config.toml", own);
  EXPECT_TRUE(train(file("steps = 1\n"), "run").is(1, {"config.toml exists already"}));
  EXPECT_TRUE(train(path, "run", {"--data", scratch / data, "--model", scratch / "unet.json"})
                  .is(0, {"warning: ", "is an input"}));
  EXPECT_TRUE(run({"train", "image", "--data", scratch / data, "--out", scratch / "run", "--resume",
                   "--steps", "2", "--sample-every", "0"})
                  .is(0, {"warning: ", "is your own"}));
  EXPECT_EQ(io::read_file(path), own);
}

TEST_F(Settings, ASlipNamesTheFileAndWhatWasMeant) {
  for (const auto& [line, status, phrase] :
       {std::tuple{"bacth_size = 2", 2, R"(no setting "bacth_size"; did you mean "batch_size"?)"},
        {"learning_rate = 1", 2, R"(did you mean "lr"?)"},
        {"steps = 1.5", 2, "--steps must be a whole number"},
        {"flip = 'maybe'", 2, "true or false"},
        {"sample_every = 1", 2, "twice"},
        {"[train]\nsteps = 1", 1, "no sections"},
        {"steps = ", 1, "my.toml:5: is not TOML"}}) {
    EXPECT_TRUE(train(file(line), "run").is(status, {"my.toml", phrase}));
  }
  EXPECT_TRUE(train(scratch.write("empty.toml", ""), "run").is(2, {"a task is required"}));
  EXPECT_FALSE(io::exists(scratch / "run"));
}

}  // namespace
}  // namespace tapegrad::test
