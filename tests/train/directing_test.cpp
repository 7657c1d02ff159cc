// Tags, pairs and adapters through the training loop, on pictures of one colour.

#include <gmock/gmock.h>

#include <array>
#include <set>

#include "core/check.h"
#include "support/errors.h"
#include "support/runs.h"
#include "support/scratch.h"
#include "support/values.h"
#include "tapegrad/autograd/media.h"
#include "tapegrad/autograd/ops.h"
#include "tapegrad/nn/diffusion/tags.h"
#include "tapegrad/nn/lora.h"
#include "tapegrad/train/apply.h"
#include "tapegrad/train/fit.h"
#include "train/run/checkpoint.h"

namespace tapegrad::train {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;

constexpr std::array<const char*, 3> primaries = {"red", "green", "blue"};

class Directing : public testing::Test {
 protected:
  Directing() {
    manual_seed(0);
    for (int i = 0; i < 12; ++i) {
      const int colour = i % 3;
      const std::string stem =
          text("{}/{}/{}", colour < 2 ? "old" : "new", primaries.at(colour), i);
      const Tensor picture = (0.6 * eye(3)[colour].view({3, 1, 1})) + (0.3 * rand({3, 4, 4}));
      save_image(scratch / (stem + ".png"), picture);
      scratch.write(stem + ".txt", text("{}, square", primaries.at(colour)));
      save_image(scratch / ("dim/" + stem + ".png"), picture * 0.9);
      save_image(scratch / ("grey/" + stem + ".png"), picture[0]);
    }
  }

  SavedModel train(const std::string& run, int64_t stop_at = INT64_MAX) {
    options.out = scratch / run;
    fit(options, {.on_message = [&](const std::string& line) { said += line + "\n"; },
                  .on_step = [=](const Status& status) { return status.step < stop_at; }});
    return SavedModel::load(options.out);
  }

  /// The resume is told no more than where the files are.
  SavedModel train_and_resume() {
    const SavedModel whole = train("whole");
    train("broken", 2);
    fit({.data = options.data,
         .input = options.input,
         .out = options.out,
         .resume = true,
         .device = cpu,
         .threads = 1,
         .sample_every = 0});
    EXPECT_TRUE(test::same_run(scratch / "whole", scratch / "broken"));
    EXPECT_GT(
        evaluate(whole, {.data = options.data, .input = options.input, .device = cpu}).at("loss"),
        0);
    return whole;
  }

  /// The share of samples in which that primary colour is the brightest.
  static double share_of(int colour, const SavedModel& model, SampleOptions wanted) {
    wanted.count = 16;
    wanted.steps = 4;
    const Tensor brightest = argmax(mean(Pipeline(model).sample(wanted), {2, 3}), 1);
    return mean((brightest == colour).to(float32)).item();
  }

  test::Scratch scratch;
  TrainOptions options = {
      .data = scratch / "old",
      .model = scratch.write("tiny.json", R"({"block_out_channels": [16], "mid_block_type": null,
                                              "norm_num_groups": 1})"),
      .resume = true,
      .steps = 4,
      .batch_size = 8,
      .device = cpu,
      .threads = 1,
      .sample_every = 0};
  std::string said;
};

TEST_F(Directing, SamplesFollowTagsAndAnAdapterAddsOneWithoutLosingTheOthers) {
  options.captions = true;
  options.steps = 200;
  options.lr = 0.02;
  const SavedModel base = train("base");
  EXPECT_GE(share_of(0, base, {.prompt = "Square,RED"}), 0.8);
  EXPECT_ERROR(share_of(2, base, {.prompt = "blue"}), "no tag");

  options.init = options.out;
  options.lora = 4;
  options.data = scratch / "new";
  const SavedModel adapted = train("adapted");
  for (int colour = 0; colour < 3; ++colour) {
    EXPECT_GE(share_of(colour, adapted, {.prompt = primaries.at(colour)}), 0.8) << colour;
  }
}

TEST_F(Directing, AnAdapterAloneIsTrainedAndMergesToTheSameModel) {
  options.conditional = true;
  SavedModel base = train("base");
  const StateDict trained = base.weights;
  for (const auto& [name, weight] : trained) base.weights["autoguide/" + name] = weight * 0.5;
  base.save_safetensors(options.init = scratch / "base.safetensors");
  options.lora = 2;
  options.captions = true;
  options.data = scratch / "new";
  SavedModel adapted = train_and_resume();
  EXPECT_THAT(said, HasSubstr("rehearsing"));
  EXPECT_THAT(Pipeline(adapted).config().classes, ElementsAre("blue", "green", "red"));
  for (const auto& [name, weight] : base.weights) {
    const Tensor& now = adapted.weights.at(name);
    EXPECT_VALUES(name.ends_with("class_embedding.weight") ? now.narrow(0, 1, 3) : now, weight)
        << name;
  }
  int64_t states = 0;
  for (const auto& [key, state] : Checkpoint::load(options.out + "/checkpoint.h5").optimizer) {
    if (state.numel() < 8) continue;
    EXPECT_THAT(key, HasSubstr("lora_"));
    ++states;
  }
  EXPECT_GT(states, 0);

  const SampleOptions wanted = {.steps = 2, .prompt = "blue"};
  const Tensor before = Pipeline(adapted).sample(wanted);
  adapted.weights = nn::merged_lora(adapted.weights);
  EXPECT_EQ(adapted.weights.size(), base.weights.size() + 1);
  EXPECT_VALUES(Pipeline(adapted).sample(wanted), before, 1e-4);

  options.lora = 3;
  EXPECT_ERROR(train("broken"), "`lora` was 2, and is now 3");
  options.init.clear();
  EXPECT_ERROR(train("without"), "`lora` needs", "`init`");
}

TEST_F(Directing, AnAdapterOnPicturesWithoutClassesOrCaptionsKeepsBoth) {
  options.conditional = options.captions = true;
  train("base");
  options.init = options.out;
  options.lora = 2;
  options.conditional = options.captions = false;
  options.data = scratch / "new/blue";
  EXPECT_NO_THROW(
      Pipeline(train_and_resume()).sample({.steps = 1, .label = "red", .prompt = "green"}));
  EXPECT_THAT(said, testing::Not(HasSubstr("rehearsing")));
}

TEST_F(Directing, NewTagsAndANewInputChangeNothingAtFirst) {
  options.captions = true;
  const SavedModel base = train("base");
  options.init = options.out;
  options.data = scratch / "new";
  options.input = scratch / "grey/new";
  options.lr = 0;
  const SampleOptions old = {
      .steps = 2, .sampler = Sampler::euler, .prompt = "red", .guidance = 1, .raw = true};
  const Pipeline tuned(train("tuned"));
  EXPECT_VALUES(tuned.apply(rand({1, 4, 4}), old), Pipeline(base).sample(old), 1e-5);
  EXPECT_THAT(tuned.model().get<nn::Tags>("tags").vocabulary().tags(),
              ElementsAre("square", "green", "red", "blue"));
}

TEST_F(Directing, InputsThatAreUnlikeTheirPicturesAreDrawnFrom) {
  options.input = scratch / "grey/old";
  options.flip = true;
  options.sample_every = 4;
  options.steps = 60;
  const Pipeline pipeline(train_and_resume());
  EXPECT_FALSE(pipeline.config().restores);
  EXPECT_EQ(argmax(mean(pipeline.apply(full({1, 4, 4}, 0.5)), {2, 3}), 1).item(), 0);
  EXPECT_EQ(argmax(mean(pipeline.apply(full({1, 4, 4}, -0.7)), {2, 3}), 1).item(), 1);
  EXPECT_ERROR(evaluate(pipeline.saved(), {.data = options.data}), "needs `input`");
  options.validate = scratch / "dim/old";
  EXPECT_ERROR(train("other"), "`validate_input`");
  options.validate_input = scratch / "grey/old";
  options.steps = 1;
  train("validated");
  EXPECT_EQ(test::logged(options.out, "validation_loss").size(), 1);
  options.extra["restore"] = true;
  EXPECT_ERROR(train("other"), "`restore` needs inputs with the data's channels");
}

TEST_F(Directing, InputsThatAreAlikeAreRestored) {
  options.input = scratch / "dim/old";
  options.steps = 60;
  const SavedModel model = train_and_resume();
  EXPECT_TRUE(Pipeline(model).config().restores);
  apply(model, {.in = options.input, .out = scratch / "made"});
  const auto error_of = [&](const std::string& folder) {
    return mse_loss(load_image(folder + "/red/0.png"), load_image(options.data + "/red/0.png"))
        .item();
  };
  EXPECT_LT(error_of(scratch / "made"), error_of(options.input) / 5);
}

TEST_F(Directing, AnUpscalerOfCellsResumesAndKeepsAPicturesAlpha) {
  options.upscale = 2;
  options.cell_width = 2;
  options.cell_height = 4;
  const SavedModel model = train_and_resume();
  save_image(scratch / "in.png", cat({rand({3, 5, 9}), full({1, 5, 9}, 0.2)}));
  apply(model, {.in = scratch / "in.png", .out = scratch / "out.png"});
  EXPECT_VALUES(load_image(scratch / "out.png", {.channels = 4})[3], full({10, 18}, 0.2), 1e-6);

  // A white square, over black that is clear.
  save_image(scratch / "white.png", pad(ones({4, 3, 3}), {3, 3, 3, 3}));
  apply(model, {.in = scratch / "white.png", .out = scratch / "large.png"});
  EXPECT_GT(amin(load_image(scratch / "large.png")).item(), 0.95);
}

TEST_F(Directing, AnInputMayAskForMoreColoursThanOnePictureHad) {
  const auto reds_of = [&](const std::string& run) {
    const auto reds = Pipeline(train(run)).apply(rand({1, 12, 12}))[0][0].to_vector<float>();
    return std::set(reds.begin(), reds.end()).size();
  };
  options.extra["pixel_art"] = true;
  train("base");
  options.input = scratch / "grey/old";
  EXPECT_GT(reds_of("run"), 16);
  options.init = scratch / "base";
  options.lora = 2;
  EXPECT_GT(reds_of("adapted"), 16);
}

TEST_F(Directing, AppliedFilesTakeTheClassOfTheirFolderOrNone) {
  options.input = scratch / "grey/old";
  options.conditional = true;
  const SavedModel model = train("run");
  const auto made = [&](const std::string& in, const std::string& label) {
    apply(model, {.in = in,
                  .out = scratch / "made.png",
                  .sample = {.label = label},
                  .outputs = Outputs(true)});
    return load_image(scratch / "made.png");
  };
  const std::string red = options.input + "/red/0.png";
  save_image(scratch / "loose.png", load_image(red));
  EXPECT_VALUES(made(red, ""), made(red, "red"));
  for (const char* label : {"red", "green"})
    EXPECT_FALSE(equal(made(scratch / "loose.png", ""), made(red, label)));
}

TEST_F(Directing, OtherValidationDataGetsABestLossOfItsOwn) {
  options.validate = scratch / "dim/old";
  options.lr = 0;
  train("run");
  options.validate = scratch / "new";
  options.steps = 5;
  train("run");
  const Position at = Checkpoint::load(options.out + "/checkpoint.h5").position;
  EXPECT_EQ(at.best_loss, at.validation_loss);
  options.validate = scratch / "dim/old";
  options.steps = 6;
  train("run");
  EXPECT_EQ(Checkpoint::load(options.out + "/checkpoint.h5").position.best_step, 6);
  EXPECT_EQ(at.best_step, 5);
}

}  // namespace
}  // namespace tapegrad::train
