#include <gtest/gtest.h>

#include <algorithm>
#include <chrono>
#include <csignal>
#include <thread>

#include "cli/program.h"
#include "core/check.h"
#include "io/file.h"
#include "io/folder.h"
#include "support/runs.h"
#include "tapegrad/autograd/files.h"
#include "tapegrad/autograd/media.h"
#include "tapegrad/autograd/ops.h"
#include "tapegrad/io/json.h"
#include "tapegrad/nn/diffusion/pipeline.h"

namespace tapegrad::test {
namespace {

using namespace std::chrono_literals;

std::string tiny_unet(int channels, int width = 8) {
  return text(R"({{"in_channels": {0}, "out_channels": {0}, "block_out_channels": [{1}, 8],
      "down_block_types": ["DownBlock2D", "DownBlock2D"], "up_block_types": ["UpBlock2D", "UpBlock2D"],
      "layers_per_block": 1, "norm_num_groups": 2}})",
              channels, width);
}

/// Six sprites of 5x7 with transparency, in two classes.
class Images : public testing::Test {
 protected:
  Images() {
    for (int i = 0; i < 6; ++i) {
      save_image(scratch / text("sprites/{}/{}.png", i < 3 ? "elf" : "orc", i), rand({4, 7, 5}));
    }
    scratch.write("tiny.json", tiny_unet(4));
  }

  Arguments train(const std::string& name, int steps = 2) const {
    return {"train",          "image",
            "--data",         scratch / "sprites",
            "--out",          scratch / name,
            "--model",        scratch / "tiny.json",
            "--steps",        std::to_string(steps),
            "--batch-size",   "4",
            "--sample-every", "0",
            "--log-every",    "1"};
  }

  Arguments sample(const std::string& model, const std::string& out) const {
    return {"sample", scratch / model, "--out", scratch / out, "--steps", "2", "--count", "3"};
  }

  Scratch scratch;
};

TEST_F(Images, DefaultsKeepTheSizeAndTheTransparency) {
  const Outcome trained =
      run({"train", "image", "--data", scratch / "sprites", "--out", scratch / "run",
           "--conditional", "--steps", "2", "--batch-size", "2"});
  ASSERT_TRUE(trained.is(0, {"5x7", "device: cpu", "step 2/2", "loss"}));
  EXPECT_EQ(trained.out, scratch / "run\n");
  EXPECT_TRUE(io::exists(scratch / "run/samples/000002.png"));

  ASSERT_TRUE(run(sample("run", "out")).is(0));
  for (const char* name : {"out/elf_0.png", "out/orc_1.png", "out/elf_2.png"}) {
    EXPECT_EQ(load_image(scratch / name, {.channels = 0}).shape(), (Shape{4, 7, 5}));
  }
  ASSERT_TRUE(run(sample("run", "new/grid.png") + Arguments{"--class", "orc"}).is(0));
  EXPECT_GT(load_image(scratch / "new/grid.png").size(2), 10);
  EXPECT_TRUE(
      run(sample("run", "x.png") + Arguments{"--class", "imp"}).is(1, {"error:", "imp", "orc"}));
}

TEST_F(Images, EveryKindOfModelGivesTheSameSamples) {
  ASSERT_TRUE(run(train("run") + Arguments{"--conditional", "--objective", "flow"}).is(0));
  EXPECT_FALSE(io::exists(scratch.path() + "/run/samples"));
  for (const char* format : {"diffusers", "safetensors"}) {
    ASSERT_TRUE(
        run({"export", scratch / "run", "--format", format, "--out", scratch / format}).is(0));
  }
  const Tensor expected =
      Pipeline::load(scratch / "run").sample({.count = 3, .steps = 2, .seed = 5, .raw = true});
  for (const char* model : {"run", "run/checkpoint.h5", "diffusers", "safetensors"}) {
    ASSERT_TRUE(run(sample(model, "x.npy") + Arguments{"--seed", "5", "--overwrite"}).is(0));
    EXPECT_TRUE(allclose(load_tensor(scratch / "x.npy"), expected, {.atol = 1e-4})) << model;
  }
  EXPECT_TRUE(run({"export", scratch / "run", "--format", "safetensors", "--out",
                   scratch / "run/checkpoint.h5", "--overwrite"})
                  .is(1, {"is the input"}));
}

TEST_F(Images, SamplesFromNoiseAndFromAnImage) {
  ASSERT_TRUE(run(train("run")).is(0));
  save(scratch / "noise.npy", randn({2, 4, 7, 5}));
  ASSERT_TRUE(run(sample("run", "x.npy") + Arguments{"--noise", scratch / "noise.npy"}).is(0));
  EXPECT_EQ(load_tensor(scratch / "x.npy").shape(), (Shape{2, 4, 7, 5}));
  const std::string image = scratch / "sprites/elf/0.png";
  ASSERT_TRUE(run(sample("run", "y.npy") + Arguments{"--from", image, "--strength", "0"}).is(0));
  EXPECT_TRUE(
      equal(load_tensor(scratch / "y.npy")[2], load_image(image, {.channels = 4, .low = -1})));
}

TEST_F(Images, AGraphIsChosenByItsExtensionAndTakesOnlyItsOwnOptions) {
  ASSERT_TRUE(run(train("run")).is(0));
  const auto exported = [&](const std::string& out, const Arguments& flags) {
    return run(Arguments{"export", scratch / "run", "--out", scratch / out} + flags);
  };
  EXPECT_TRUE(exported("a.onnx", {"--steps", "1"}).is(0));
  EXPECT_NE(io::read_file(scratch / "a.onnx").find("Conv"), std::string::npos);
  EXPECT_TRUE(exported("a.onnx", {"--steps", "1"}).is(1, {"--overwrite"}));
  EXPECT_TRUE(exported("b.onnx", {"--stream"}).is(2, {"--stream does not apply"}));
  EXPECT_TRUE(exported("b.safetensors", {"--steps", "1"}).is(2, {"--steps is for --format onnx"}));
}

TEST_F(Images, SamplesReplaceNothing) {
  ASSERT_TRUE(run(train("run")).is(0));
  const std::string picture = scratch / "sprites/elf/0.png";
  const std::string before = io::read_file(picture);
  for (const char* out : {"sprites", "sprites/elf", "sprites/new/grid.png"}) {
    EXPECT_TRUE(run(sample("run", out)).is(1, {"would become part of the data"}));
  }
  EXPECT_TRUE(run(sample("run", "sprites/elf") + Arguments{"--overwrite"}).is(0));
  EXPECT_TRUE(io::exists(scratch / "sprites/elf/5.png"));
  EXPECT_TRUE(run(sample("run", "sprites/elf/0.png")).is(1, {"--overwrite"}));
  EXPECT_TRUE(run(sample("run", "sprites/elf/0.png") + Arguments{"--from", picture, "--overwrite"})
                  .is(1, {"is the input"}));
  EXPECT_EQ(io::read_file(picture), before);
}

TEST_F(Images, ARunInItsDataTakesSamples) {
  ASSERT_TRUE(run(train("sprites/run")).is(0));
  EXPECT_TRUE(run(sample("sprites/run", "sprites/run/grid.png")).is(0));
  EXPECT_TRUE(run(train("sprites/run", 3) + Arguments{"--resume"}).is(0));
}

TEST_F(Images, ARunHidesNoPicturesAndSharesNoFolderWithAnExport) {
  save_image(scratch / "other/a.png", rand({1, 4, 4}));
  EXPECT_TRUE(run(train("other")).is(1, {"holds pictures"}));
  ASSERT_TRUE(run(train("run")).is(0));
  EXPECT_TRUE(run({"export", scratch / "run", "--out", scratch / "run"}).is(1, {"holds a run"}));
  ASSERT_TRUE(run({"export", scratch / "run", "--out", scratch / "pipeline"}).is(0));
  EXPECT_TRUE(run(train("pipeline")).is(1, {"holds a diffusers pipeline"}));
}

TEST_F(Images, SamplesThatAreNotFiniteAreAnError) {
  ASSERT_TRUE(run(train("run") + Arguments{"--conditional"}).is(0));
  EXPECT_TRUE(run(sample("run", "x.png") + Arguments{"--guidance", "1e300"}).is(1, {"not finite"}));
  EXPECT_FALSE(io::exists(scratch / "x.png"));
}

TEST_F(Images, AnExportIsNotReplacedUnaskedAndShowsDamage) {
  ASSERT_TRUE(run(train("run")).is(0));
  for (const auto& [out, weights] :
       {std::pair{"a.safetensors", "a.safetensors"},
        {"pipeline", "pipeline/unet/diffusion_pytorch_model.safetensors"}}) {
    const Arguments exporting = {"export", scratch / "run", "--out", scratch / out};
    ASSERT_TRUE(run(exporting).is(0));
    EXPECT_TRUE(run(exporting).is(1, {"--overwrite"}));
    std::string bytes = io::read_file(scratch / weights);
    bytes[bytes.size() - 4] ^= 1;
    scratch.write(weights, bytes);
    EXPECT_TRUE(run(sample(out, "x.png")).is(1, {"damaged", "checksum"}));
  }
}

TEST_F(Images, ValidationDataMayNotBeTrainedOnUnderAnyName) {
  scratch.write("copies/other.png", io::read_file(scratch / "sprites/orc/4.png"));
  for (const char* held_out : {"sprites", "sprites/elf/../orc/", "", "copies"}) {
    EXPECT_TRUE(run(train("run") + Arguments{"--validate", scratch / held_out})
                    .is(1, {"--validate", "would be trained on", "orc/4.png"}));
  }
  save_image(scratch / "sprites-unseen/0.png", rand({4, 7, 5}));
  EXPECT_TRUE(run(train("run") + Arguments{"--validate", scratch / "sprites-unseen"}).is(0));
}

TEST_F(Images, ValidationIsWhatEvaluatePrintsAndChangesNothing) {
  save_image(scratch / "unseen/orc/0.png", rand({4, 7, 5}));
  ASSERT_TRUE(run(train("plain") + Arguments{"--conditional"}).is(0));
  ASSERT_TRUE(
      run(train("run") + Arguments{"--conditional", "--validate", scratch / "unseen"}).is(0));
  EXPECT_EQ(logged(scratch / "run", "loss"), logged(scratch / "plain", "loss"));
  const Outcome outcome = run({"evaluate", scratch / "run", "--data", scratch / "unseen"});
  ASSERT_TRUE(outcome.is(0));
  EXPECT_EQ(io::Json::parse(outcome.out, "out").get<double>("loss"),
            logged(scratch / "run", "validation_loss").back());
}

TEST_F(Images, EvaluateTakesTheColumnThatWasTrainedOn) {
  scratch.write(
      "sprites/metadata.csv",
      "file_name,label,armed\n0.png,0,1\n1.png,0,1\n2.png,0,1\n3.png,1,0\n4.png,1,0\n5.png,1,0\n");
  ASSERT_TRUE(run(train("run") + Arguments{"--conditional", "--labels", "armed"}).is(0));
  const auto printed = [&](const char* data, const Arguments& flags = {}) {
    const Outcome outcome =
        run(Arguments{"evaluate", scratch / "run", "--data", scratch / data} + flags);
    EXPECT_TRUE(outcome.is(0));
    return outcome.out;
  };
  EXPECT_EQ(printed("sprites"), printed("sprites", {"--labels", "armed"}));
  EXPECT_NE(printed("sprites"), printed("sprites", {"--labels", "label"}));
  save_image(scratch / "sorted/1/0.png", rand({4, 7, 5}));
  EXPECT_NE(printed("sorted"), "");
}

TEST_F(Images, FineTuningStartsAsTheSourceWhateverTheClasses) {
  ASSERT_TRUE(run(train("plain")).is(0));
  const auto from = [&](const char* source) {
    return Arguments{"--init", scratch / source, "--lr", "0"};
  };
  const auto made = [&](const char* model, double guidance) {
    return Pipeline::load(scratch / model).sample({.steps = 2, .guidance = guidance});
  };
  ASSERT_TRUE(run(train("added") + from("plain") + Arguments{"--conditional"}).is(0));
  EXPECT_TRUE(allclose(made("added", 1), made("plain", 1), {.atol = 1e-4}));
  ASSERT_TRUE(run(train("classes") + Arguments{"--conditional"}).is(0));
  ASSERT_TRUE(run(train("dropped") + from("classes")).is(0, {"warning:", "--conditional"}));
  EXPECT_TRUE(allclose(made("dropped", 1), made("classes", 0), {.atol = 1e-4}));
  EXPECT_TRUE(run(train("grey") + from("plain") + Arguments{"--channels", "1"})
                  .is(1, {"--init", "conv_in.weight"}));
}

TEST_F(Images, KillsAtAnyMomentChangeNothing) {
  const Arguments flags = {"--resume", "--save-every", "3", "--conditional",
                           "--flip",   "--accumulate", "2"};
  ASSERT_TRUE(run(train("whole", 24) + flags).is(0));
  // Line 3 and line 9 are followed by a save, so those kills come in the middle of one.
  for (const auto& [line, delay] :
       {std::pair{0, 0ms}, {1, 0ms}, {3, 5ms}, {7, 0ms}, {9, 15ms}, {14, 1ms}}) {
    Program program(train("run", 24) + flags);
    wait_for_lines(scratch / "run", line);
    std::this_thread::sleep_for(delay);
    program.send(SIGKILL);
    EXPECT_LE(program.wait().status, 0);
  }
  ASSERT_TRUE(run(train("run", 24) + flags).is(0));
  EXPECT_TRUE(same_run(scratch / "whole", scratch / "run"));
}

TEST_F(Images, ASignalSavesAndSaysHowToGoOn) {
  int64_t lines = 0;
  for (const int signal : {SIGINT, SIGTERM, SIGHUP}) {
    Program program(train("run", 1'000'000) + Arguments{"--resume"});
    wait_for_lines(scratch / "run", lines + 1);
    EXPECT_TRUE(run(train("run") + Arguments{"--resume"}).is(1, {"another training"}));
    program.send(signal);
    const Outcome outcome = program.wait();
    lines = std::ssize(logged(scratch / "run", "step"));
    EXPECT_TRUE(outcome.is(1, {text("saved at step {} ", lines), "--resume"}));
  }
  EXPECT_TRUE(run(sample("run", "x.png")).is(0));
}

TEST_F(Images, UnderNohupAClosedTerminalStopsNothing) {
  Program program(train("run", 1'000'000), -1, {"/usr/bin/nohup"});
  wait_for_lines(scratch / "run", 1);
  program.send(SIGHUP);
  wait_for_lines(scratch / "run",
                 std::ssize(io::read_file(scratch / "run/metrics.jsonl")) / 50 + 5);
  program.send(SIGKILL);
  EXPECT_EQ(program.wait().status, -SIGKILL);
}

TEST_F(Images, AFullDiskKeepsTheCheckpoint) {
  ASSERT_TRUE(run(train("run")).is(0));
  const std::string before = io::read_file(scratch / "run/checkpoint.h5");
  EXPECT_TRUE(Program(train("run", 4) + Arguments{"--resume"}, 10'000)
                  .wait()
                  .is(1, {"error:", "checkpoint.h5"}));
  EXPECT_EQ(io::read_file(scratch / "run/checkpoint.h5"), before);
}

TEST_F(Images, ADamagedCheckpointIsOneLineOfError) {
  ASSERT_TRUE(run(train("run")).is(0));
  scratch.write("run/checkpoint.h5",
                io::read_file(scratch / "run/checkpoint.h5").replace(200, 2, "xx"));
  const Outcome outcome = run(sample("run", "x.png"));
  EXPECT_TRUE(outcome.is(1, {"error:", "checkpoint.h5", "damaged"}));
  EXPECT_EQ(std::ranges::count(outcome.err, '\n'), 1) << outcome.err;
}

TEST_F(Images, ResumingNamesWhatDiffers) {
  ASSERT_TRUE(run(train("run")).is(0));
  const Arguments resume = train("run", 3) + Arguments{"--resume"};
  EXPECT_TRUE(run(train("run", 3)).is(1, {"error:", "--resume"}));
  EXPECT_TRUE(run(resume + Arguments{"--batch-size", "5"}).is(1, {"batch size", "was 4", "now 5"}));
  EXPECT_TRUE(run(resume + Arguments{"--objective", "sample"}).is(1, {"prediction_type"}));
  EXPECT_TRUE(run(resume + Arguments{"--model", scratch.write("wide.json", tiny_unet(4, 16))})
                  .is(1, {"model block_out_channels", "[16,8]"}));
  EXPECT_TRUE(run(resume + Arguments{"--data", scratch / "sprites/orc"}).is(1, {"data set"}));
  // What is left out is taken from the run.
  EXPECT_TRUE(run({"train", "image", "--data", scratch / "sprites", "--out", scratch / "run",
                   "--resume", "--steps", "3"})
                  .is(0, {"batch size 4", "resumed at step 2"}));
}

TEST_F(Images, AWrongCommandLineHasStatus2AndAFailure1) {
  EXPECT_TRUE(run({}).is(2, {"error:", "train"}));
  EXPECT_TRUE(run({"trian"}).is(2, {"trian"}));
  EXPECT_TRUE(run({"train", "image", "--dta", "x", "--out", "y"}).is(2, {"--dta"}));
  EXPECT_TRUE(run({"train", "video", "--data", "x", "--out", "y"}).is(2, {"video", "image"}));
  EXPECT_TRUE(run({"sample", "x"}).is(2, {"--out"}));
  for (const auto& [flag, value] : {std::pair{"--steps", "0"},
                                    {"--steps", "1e3"},
                                    {"--lr", "nan"},
                                    {"--seed", "-1"},
                                    {"--size", "8x"},
                                    {"--size", "8193"},
                                    {"--device", "tpu"},
                                    {"--range", "1"},
                                    {"--label-pattern", "(.)"}}) {
    EXPECT_TRUE(run(train("run") + Arguments{flag, value}).is(2, {"error:", flag}));
  }
  EXPECT_TRUE(
      run(train("run") + Arguments{"--data", scratch / "nowhere"}).is(1, {"error:", "nowhere"}));
  EXPECT_TRUE(run(train("run") + Arguments{"--device", "cuda"}).is(1, {"error:", "cuda"}));
  EXPECT_TRUE(run(train("run") + Arguments{"--precision", "fp16"}).is(1, {"fp16", "GPU"}));
  EXPECT_TRUE(run(sample("sprites", "x.png")).is(1, {"not a model"}));
  EXPECT_FALSE(io::exists(scratch / "run"));
}

TEST(Help, GivesDefaultsAndAnExample) {
  const Outcome help = run({"train", "--help"});
  EXPECT_TRUE(help.is(0));
  EXPECT_NE(help.out.find("(default: velocity, or sample for small drawn art)"), std::string::npos);
  EXPECT_NE(help.out.find("tapegrad train image --data"), std::string::npos);
  EXPECT_TRUE(run({"--version"}).out.starts_with("tapegrad "));
}

}  // namespace
}  // namespace tapegrad::test
