#include <gtest/gtest.h>

#include <sstream>

#include <filesystem>

#include "cli/program.h"
#include "io/file.h"
#include "io/folder.h"
#include "support/values.h"
#include "tapegrad/autograd/files.h"
#include "tapegrad/autograd/media.h"
#include "tapegrad/autograd/ops.h"
#include "tapegrad/nn/saved_model.h"

namespace tapegrad::test {
namespace {

using Row = std::vector<std::string>;

testing::AssertionResult prints(const Arguments& arguments, const Row& phrases) {
  const Outcome outcome = run(Arguments{"inspect"} + arguments);
  for (const std::string& phrase : phrases) {
    if (outcome.out.find(phrase) == std::string::npos) {
      return testing::AssertionFailure() << outcome.out << outcome.err << "lacks " << phrase;
    }
  }
  return outcome.is(0);
}

TEST(Inspect, WritesAnImageOverWhiteOrWithItsTransparency) {
  const Scratch scratch;
  save_image(scratch / "clear.png", zeros({4, 2, 3}));
  const Arguments arguments = {scratch / "clear.png", "--out", scratch / "a.npy", "--overwrite"};
  EXPECT_TRUE(prints(arguments, {"PNG", "3x2", "RGBA"}));
  EXPECT_VALUES(load_tensor(scratch / "a.npy"), ones({3, 2, 3}));
  EXPECT_TRUE(prints(arguments + Arguments{"--channels", "4"}, {"(4, 2, 3)"}));
  EXPECT_VALUES(load_tensor(scratch / "a.npy"), zeros({4, 2, 3}));
  EXPECT_TRUE(run({"inspect", scratch.path(), "--out", scratch / "a.npy"}).is(2, {"data set"}));
  EXPECT_TRUE(run({"inspect", scratch / "missing.png"}).is(1, {"missing.png"}));
}

TEST(Inspect, DescribesDataSetsAndRuns) {
  const Scratch scratch;
  for (const char* name : {"images/elf/1.png", "images/orc\x1b/2.png"})
    save_image(scratch / name, rand({3, 8, 8}));
  EXPECT_TRUE(prints({scratch / "images"}, {"2 images", "8x8", "elf, orc\\x1b"}));
  save_audio(scratch / "clips/7_a.wav", zeros({2, 4000}), 8000);
  EXPECT_TRUE(prints({scratch / "clips", "--label-pattern", "^(.)"}, {"0.5 s", "8000 Hz", "7: 1"}));
  EXPECT_TRUE(prints({scratch / "clips/7_a.wav"}, {"WAV", "2 channels", "4000 frames"}));
  save(scratch / "a.h5", {{"images", rand({5, 8, 8, 3})}});
  EXPECT_TRUE(prints({scratch / "a.h5"}, {"(5, 8, 8, 3)", "NHWC", "5 images"}));

  ASSERT_TRUE(run({"train", "image", "--data", scratch / "images", "--out", scratch / "run",
                   "--steps", "1", "--batch-size", "1", "--sample-every", "0"})
                  .is(0));
  EXPECT_TRUE(prints({scratch / "run"},
                     {"image model that draws 8x8 pictures", "parameters", "Data      2 images",
                      "Training  1 step in", "Result    loss", "step 1 of 1"}));
  std::filesystem::rename(scratch / "run", scratch / "it's; a run");
  EXPECT_TRUE(prints({scratch / "it's; a run"},
                     {"Use       tapegrad sample '/", "/it'\\''s; a run' --out samples.png"}));
  SavedModel own = SavedModel::load(scratch / "it's; a run");
  own.settings["model"] = R"({"_class_name": "Mine"})";
  own.save_safetensors(scratch / "own.safetensors");
  EXPECT_TRUE(
      prints({scratch / "own.safetensors"}, {"in a program that registers the class Mine"}));
  EXPECT_TRUE(prints({scratch / "images", "--conditional"},
                     {"tapegrad train image --data", "--conditional", "network: UNet2DModel",
                      "training: 2000 steps"}));
  EXPECT_TRUE(prints({scratch / "clips"}, {"tapegrad train audio --data"}));
  scratch.write("young/metrics.jsonl", "{\"step\":10}\n{\"step\":20}\n{\"st");
  EXPECT_TRUE(prints({scratch / "young"}, {"not saved", "last logged: {\"step\":20}\n"}));
}

TEST(Inspect, CountsTheCellsThatARunLearntFrom) {
  const Scratch scratch;
  save_image(scratch / "sheets/a.png", rand({3, 16, 24}));
  ASSERT_TRUE(run({"train", "image", "--data", scratch / "sheets", "--cell", "8x8", "--out",
                   scratch / "run", "--steps", "1", "--batch-size", "1", "--sample-every", "0"})
                  .is(0));
  EXPECT_TRUE(prints({scratch / "run"}, {"Data      1 image, cut into 6 cells, from"}));
}

TEST(Inspect, DescribesFilesThatCannotBeTrainedOn) {
  using namespace std::string_literals;
  const Scratch scratch;
  const std::string noise = scratch / "noise.npy";
  save(noise, full({2, 1, 8, 8}, -3));
  EXPECT_TRUE(prints({noise}, {"float32 (2, 1, 8, 8)"}));
  EXPECT_TRUE(run({"inspect", noise}).is(0, {"warning: ", "--range"}));
  EXPECT_TRUE(run({"inspect", noise, "--layout", "nchw"}).is(1, {"error: ", "--range"}));

  const std::string image = "\0\0\x08\3\0\0\0\1\0\0\0\5\0\0\0\5"s + std::string(25, 'x');
  EXPECT_TRUE(prints({scratch.write("t10k-images-idx3-ubyte", image)}, {"keeping the size 5x5"}));
  EXPECT_TRUE(
      prints({scratch.write("t10k-labels-idx1-ubyte", "\0\0\x08\1\0\0\0\1\7"s)}, {"uint8 (1)"}));
  EXPECT_TRUE(
      prints({scratch.write("unet.json", R"({"in_channels": 3})")}, {"JSON", "in_channels"}));
  EXPECT_TRUE(run({"inspect", scratch.write("notes.txt", "hello")}).is(1, {"is not a model"}));
}

TEST(Inspect, GivesTheLibrarysOptionsAsFlagsAndAFilesNameAsItIs) {
  const Scratch scratch;
  save_image(scratch / "images/big.png", rand({3, 160, 160}));
  EXPECT_TRUE(prints({scratch / "images", "--channels", "1"}, {"(--size)", "(--channels)"}));
  EXPECT_TRUE(run({"inspect", scratch / "images", "--label-pattern", "`key`"})
                  .is(1, {"error: --label-pattern '`key`' has no group"}));
  EXPECT_TRUE(run({"inspect", scratch / "images/big.png", "--out", scratch.write("`out`.npy", "")})
                  .is(1, {"/`out`.npy exists already: replace it with --overwrite, or choose "
                          "another --out"}));
  // `tapegrad export` is in backticks too, but is no option.
  save(scratch / "bare.safetensors", zeros({1}));
  EXPECT_TRUE(run({"export", scratch / "bare.safetensors", "--out", scratch / "x"})
                  .is(1, {"from `tapegrad export`"}));
}

TEST(Inspect, KnowsAnImageAndAClipUnderOtherNames) {
  const Scratch scratch;
  save_image(scratch / "a.png", zeros({1, 2, 3}));
  save_audio(scratch / "a.wav", full({100}, -0.5), 8000);
  const std::string png = io::read_file(scratch / "a.png");
  EXPECT_TRUE(prints({scratch.write("image.wav", png)}, {"PNG image, 3x2"}));
  EXPECT_TRUE(prints(
      {scratch.write("clip.bin", io::read_file(scratch / "a.wav")), "--out", scratch / "a.npy"},
      {"WAV", "8000 Hz", "100 frames", "peak 0.5000"}));
}

TEST(Inspect, DamageInAnArrayIsAnError) {
  const Scratch scratch;
  save(scratch / "a.h5", {{"images", rand({64, 3, 32, 32})}});
  std::string bytes = io::read_file(scratch / "a.h5");
  bytes[bytes.size() / 2] ^= 1;
  EXPECT_TRUE(run({"inspect", scratch.write("a.h5", bytes)}).is(1, {"error: ", "damaged"}));
}

/// Files as people really have them, each with its values in the expected.tsv beside it.
class SharedInputs : public testing::Test {
 protected:
  void SetUp() override {
    if (!io::exists(inputs_)) GTEST_SKIP() << "there is no ../shared";
  }

  void check_all(
      const std::string& kind,
      const std::function<void(const Row&, const Tensor&, const Outcome&)>& check) const {
    const std::string folder = inputs_ + kind + "/";
    std::istringstream table(io::read_file(folder + "expected.tsv"));
    std::string line;
    std::getline(table, line);
    int files = 0;
    for (; std::getline(table, line); ++files) {
      SCOPED_TRACE(line);
      Row row;
      std::istringstream fields(line);
      for (std::string field; std::getline(fields, field, '\t');) row.push_back(field);
      const Outcome outcome =
          run({"inspect", folder + row[0], "--out", scratch_ / "out.npy", "--overwrite"});
      EXPECT_TRUE(row[1] == "refuse" ? outcome.is(1, {"error: ", row[0]}) : outcome.is(0));
      EXPECT_EQ(outcome.err.starts_with("warning: "), row[1] == "read-with-warning") << outcome.err;
      if (outcome.status == 0) check(row, load_tensor(scratch_ / "out.npy").to(float64), outcome);
    }
    EXPECT_GT(files, 20);
  }

 private:
  std::string inputs_ = TAPEGRAD_TESTS_DIR "/../../shared/inputs/";
  Scratch scratch_;
};

TEST_F(SharedInputs, ImagesGiveTheirExpectedValues) {
  check_all("images", [](const Row& row, const Tensor& image, const Outcome& /*outcome*/) {
    const double tolerance = row[0].ends_with(".jpg") ? 5e-3 : 1e-3;
    ASSERT_EQ(image.shape(), (Shape{3, std::stoi(row[3]), std::stoi(row[2])}));
    for (int c = 0; c < 3; ++c)
      EXPECT_NEAR(mean(image.select(0, c)).item(), std::stod(row[4 + c]), tolerance);
    const Tensor quarter = image.narrow(1, 0, image.size(1) / 2).narrow(2, 0, image.size(2) / 2);
    EXPECT_NEAR(mean(quarter).item(), std::stod(row[7]), tolerance);
  });
}

TEST_F(SharedInputs, ClipsGiveTheirExpectedValues) {
  check_all("audio", [](const Row& row, const Tensor& clip, const Outcome& outcome) {
    const double tolerance = row[7].find("lossy") != std::string::npos ? 1e-3 : 1e-5;
    EXPECT_NE(outcome.out.find(", " + row[2] + " Hz"), std::string::npos) << outcome.out;
    ASSERT_EQ(clip.shape(), (Shape{std::stoi(row[3]), std::stoi(row[4])}));
    const Tensor mono = mean(clip, 0);
    EXPECT_NEAR(sqrt(mean(mono * mono)).item(), std::stod(row[5]), tolerance);
    EXPECT_NEAR(amax(abs(clip)).item(), std::stod(row[6]), tolerance);
  });
}

}  // namespace
}  // namespace tapegrad::test
