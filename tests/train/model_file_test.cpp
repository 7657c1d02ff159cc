// What a --model file changes, and what it leaves to the task, the data and the base model.

#include "support/errors.h"
#include "support/scratch.h"
#include "tapegrad/autograd/media.h"
#include "tapegrad/autograd/ops.h"
#include "tapegrad/io/json.h"
#include "tapegrad/nn/models/codec.h"
#include "tapegrad/nn/models/unet2d.h"
#include "tapegrad/train/fit.h"

namespace tapegrad::train {
namespace {

class ModelFile : public testing::Test {
 protected:
  ModelFile() {
    save_image(scratch_ / "image/a.png", rand({1, 24, 24}));
    save_audio(scratch_ / "sound/a.wav", rand({3000}) - 0.5, 16000);
  }

  TrainOptions options(const std::string& task, const std::string& file) const {
    return {.task = task,
            .data = scratch_ / (task == "image" ? "image" : "sound"),
            .out = scratch_ / "run",
            .model = file.empty() ? "" : scratch_.write("model.json", file),
            .resume = true,
            .batch_size = 1,
            .device = cpu,
            .sample_every = 0};
  }

  ModelSettings settings(const std::string& task, const std::string& file,
                         const ModelSettings& base = {}) const {
    return make_task({options(task, file), base})->settings();
  }

  nn::UNet2dConfig unet(const std::string& file) const {
    return nn::UNet2dConfig::from_json(settings("image", file).at("model"));
  }

  void expect_only_change(const std::string& task, const char* key,
                          const ModelSettings& base) const {
    ModelSettings expected = settings(task, "", base);
    ModelSettings found = settings(task, io::Json::object({{key, 3}}).dump(), base);
    const auto model = [](ModelSettings& all) {
      return io::Json::parse(all.extract("model").mapped(), "the model");
    };
    EXPECT_EQ(model(found).dump(), model(expected).set(key, 3).dump()) << task;
    EXPECT_EQ(found, expected) << task;
  }

 private:
  test::Scratch scratch_;
};

TEST_F(ModelFile, ChangesOnlyItsKeysOfTheDefaultOrOfTheBase) {
  for (const auto& [task, key, other] :
       {std::array{"image", "layers_per_block", R"({"block_out_channels": [8, 16]})"},
        {"audio", "layers_per_block", R"({"sample_size": [8, 16], "dropout": 0.5})"},
        {"vocoder", "blocks", R"({"width": 4})"},
        {"vocoder", "n_mels", R"({"residual_channels": 4})"},
        {"codec", "codebooks", R"({"channels": 2})"}}) {
    expect_only_change(task, key, {});
    expect_only_change(task, key, settings(task, other));
  }
}

TEST_F(ModelFile, ResumesWithTheSameFileOrAPartOfIt) {
  int64_t steps = 0;
  for (const char* file :
       {R"({"block_out_channels": [4, 4], "dropout": 0.5})",
        R"({"block_out_channels": [4, 4], "dropout": 0.5})", R"({"dropout": 0.5})"}) {
    TrainOptions run = options("image", file);
    run.steps = ++steps;
    EXPECT_EQ(fit(run).step, steps);
  }
  EXPECT_ERROR(fit(options("image", R"({"dropout": 0.25})")), "dropout was 0.5");
}

TEST_F(ModelFile, TakesAlongWhatMustFollowItsKeys) {
  const nn::UNet2dConfig narrow = unet(R"({"block_out_channels": [4, 8, 8, 16]})");
  EXPECT_EQ(narrow.up_block_types, std::vector<std::string>(4, "UpBlock2D"));
  EXPECT_EQ(narrow.norm_num_groups, 4);
  EXPECT_EQ(narrow.attention_head_dim, 16);
  EXPECT_EQ(unet(R"({"down_block_types": ["DownBlock2D", "AttnDownBlock2D"]})").block_out_channels,
            (std::vector<int64_t>{32, 64}));
  EXPECT_EQ(unet(R"({"in_channels": 3})").out_channels, 3);
  EXPECT_ERROR(unet(R"({"block_out_channels": [8], "up_block_types": ["UpBlock2D", "UpBlock2D"]})"),
               "model.json", "up_block_types has 2 entries");

  const auto codec = [&](const char* file) {
    return nn::CodecConfig::from_json(settings("codec", file).at("model"));
  };
  EXPECT_EQ(codec(R"({"strides": [3, 5]})").segment_samples, 8205);
  EXPECT_EQ(codec(R"({"_class_name": "Codec", "sample_rate": 44100})"),
            nn::CodecConfig::for_rate(44100));
}

TEST_F(ModelFile, OfDiffusersKeepsTheDefaultsOfDiffusers) {
  const char* file = R"({"_class_name": "UNet2DModel", "sample_size": 8,
                         "block_out_channels": [32, 32, 32, 32]})";
  const nn::UNet2dConfig expected = {.sample_size = 8, .block_out_channels = {32, 32, 32, 32}};
  EXPECT_EQ(unet(file), expected.resolved());
}

}  // namespace
}  // namespace tapegrad::train
