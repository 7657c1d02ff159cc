#include <gtest/gtest.h>

#include "core/check.h"
#include "data/image/small_sets.h"
#include "io/file.h"
#include "io/folder.h"
#include "support/errors.h"
#include "support/runs.h"
#include "support/scratch.h"
#include "support/sprites.h"
#include "support/warnings.h"
#include "tapegrad/autograd/media.h"
#include "tapegrad/nn/diffusion/pipeline.h"
#include "tapegrad/train/fit.h"
#include "train/tasks/copies.h"

namespace tapegrad::train {
namespace {

using test::sprite;

class Sprites : public testing::Test {
 protected:
  Sprites() {
    for (int i = 0; i < 24; ++i)
      save_image(scratch / text("data/{}/{}.png", i % 2, i), sprite(i, 8, 8));
  }

  Status train(const std::string& run, int64_t stop_at = INT64_MAX) {
    options.out = scratch / run;
    return fit(options, {.on_message = [&](const std::string& line) { said += line + "\n"; },
                         .on_step = [=](const Status& status) { return status.step < stop_at; }});
  }

  /// The model that the defaults give pictures like this one.
  std::unique_ptr<Task> default_task(const Tensor& picture, TrainOptions given = {}) const {
    given.data = scratch / "one.png";
    save_image(given.data, picture);
    return make_task({.options = given});
  }

  test::Scratch scratch;
  TrainOptions options = {
      .data = scratch / "data",
      .model = scratch.write("tiny.json", R"({"block_out_channels": [8], "mid_block_type": null})"),
      .resume = true,
      .steps = 2,
      .batch_size = 2,
      .device = cpu,
      .threads = 1,
      .sample_every = 0};
  std::string said;
};

TEST_F(Sprites, ARunKeepsAGuideAndItsBestWeightsAndResumesExactly) {
  options.steps = 400;
  options.conditional = true;
  options.extra["patch"] = 2;
  train("whole");
  train("broken", 150);
  const SavedModel before = SavedModel::load(options.out);
  train("broken");
  EXPECT_TRUE(test::same_run(scratch / "whole", scratch / "broken"));
  EXPECT_EQ(test::logged(options.out, "validation_loss").size(), 2);
  EXPECT_NO_THROW(Pipeline::load(scratch / "whole/best.safetensors"));

  const SavedModel saved = SavedModel::load(options.out);
  const std::string name = "unet.conv_out.weight";
  EXPECT_TRUE(equal(saved.weights.at("autoguide/" + name), before.weights.at("autoguide/" + name)));
  EXPECT_FALSE(equal(saved.weights.at("autoguide/" + name), saved.weights.at(name)));
  saved.save_safetensors(scratch / "export.safetensors");
  const SampleOptions raw = {.steps = 2, .raw = true};
  EXPECT_TRUE(equal(Pipeline::load(scratch / "export.safetensors").sample(raw),
                    Pipeline(saved).sample(raw)));
  EXPECT_FALSE(equal(Pipeline(saved).sample({.steps = 2, .guidance = 1, .raw = true}),
                     Pipeline(saved).sample(raw)));
  EXPECT_ERROR(saved.save_diffusers(scratch / "folder"), "`patch` 1");
  EXPECT_GT(evaluate(saved, {.data = options.data, .device = cpu}).at("loss"), 0);

  const test::Warnings warnings;
  options.init = options.out;
  options.steps = 1;
  train("tuned");
  EXPECT_EQ(warnings.count(), 0);
  EXPECT_FALSE(SavedModel::load(options.out).weights.contains("autoguide/" + name));
  options.extra["patch"] = 1;
  EXPECT_ERROR(train("unfolded"), "`patch` is 1");
}

TEST_F(Sprites, SamplesKeepToThePaletteAndTheReportShowsThemEnlarged) {
  options.sample_every = 100;
  train("run");
  const Tensor samples = Pipeline::load(options.out).sample({.count = 4, .steps = 2});
  const Tensor known =
      read_items(ImageDataset(options.data), 0, 24).permute({0, 2, 3, 1}).reshape({1, -1, 4});
  const Tensor gaps = amax(abs(samples.permute({0, 2, 3, 1}).reshape({-1, 1, 4}) - known), {2});
  EXPECT_LT(amax(amin(gaps, {1})).item(), 1e-6);

  const Tensor preview = load_image(scratch / "run/samples/000002.png", {.channels = 4});
  EXPECT_TRUE(equal(preview.narrow(1, 2, 160).narrow(2, 2, 160),
                    test::enlarged(preview.slice(1, 2, 162, 20).slice(2, 2, 162, 20), 20)));
  EXPECT_NE(said.find("holding out 2 "), std::string::npos) << said;
  EXPECT_NE(said.find("0 of 4 samples (0%) are near copies"), std::string::npos) << said;
  EXPECT_EQ(Json::read(scratch / "run/copies.json").get<int>("samples"), 4);
  EXPECT_TRUE(io::exists(scratch / "run/copies.png"));
}

TEST_F(Sprites, ColourUnderClearPixelsHasNoEffect) {
  train("clean");
  for (int i = 0; i < 24; ++i) {
    const Tensor picture = sprite(i, 8, 8).contiguous();
    picture.narrow(0, 0, 3).add_(rand({3, 8, 8}) * (1 - picture[3]));
    save_image(scratch / text("dirty/{}/{}.png", i % 2, i), picture);
  }
  options.data = scratch / "dirty";
  train("dirty-run");
  EXPECT_TRUE(test::same_run(scratch / "clean", options.out));
  EXPECT_EQ(SavedModel::load(scratch / "clean").settings, SavedModel::load(options.out).settings);
}

TEST_F(Sprites, WhatIsHeldOutIsNeverTrainedOn) {
  const auto task = make_task({.options = options});
  ASSERT_EQ(task->data()->size(), 22);
  for (int64_t i = 0; i < 22; ++i) {
    for (int64_t j = 0; j < 2; ++j) EXPECT_NE(task->data()->origin(i), task->held_out()->origin(j));
  }
  options.extra["hold_out"] = 0;
  EXPECT_EQ(make_task({.options = options})->data()->size(), 24);
}

TEST_F(Sprites, CopiesAreFoundAlsoWhenMirroredButABlurIsNone) {
  const ImageDataset images(options.data);
  const Tensor all = read_items(images, 0, 24);
  const Tensor samples = stack({(sprite(99, 8, 8) * 2) - 1, mean(all, {0}),
                                all[5] + (randn({4, 8, 8}) * 0.05), flip(all[7], {2})});
  const std::vector<Nearest> nearest = find_nearest(samples, images);
  for (int i = 0; i < 4; ++i) EXPECT_EQ(nearest[i].is_copied(), i >= 2) << i;
  const Tensor pairs = beside_nearest(samples, nearest, images);
  EXPECT_TRUE(equal(pairs[0], samples[3]) && equal(pairs[1], samples[3]) &&
              equal(pairs[3], all[5]));
}

TEST_F(Sprites, DefaultsFollowTheData) {
  const auto network = [](const std::unique_ptr<Task>& task) {
    return Json::parse(task->settings().at("model"), "test");
  };
  const auto photo = default_task(rand({3, 32, 32}));
  EXPECT_EQ(network(photo)["_class_name"], "UNet2DModel");
  EXPECT_FALSE(photo->settings().contains("pixels"));
  EXPECT_TRUE(photo->recipe().prefers_muon);
  EXPECT_NE(default_task(sprite(0))->settings().at("scheduler").find(R"("sample")"),
            std::string::npos);
  EXPECT_EQ(network(default_task(sprite(0, 72, 72)))["patch_size"], 2);
  EXPECT_EQ(network(default_task(sprite(0, 72, 72), {.extra = {{"patch", 1}}}))["_class_name"],
            "UNet2DModel");
  EXPECT_ERROR(default_task(sprite(0), {.objective = Objective::flow, .extra = {{"patch", 2}}}),
               "`patch`");
}

}  // namespace
}  // namespace tapegrad::train
