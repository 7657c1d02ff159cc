// What a user adds with the public headers alone: a network, a conditioner, a space and a task.

#include <gmock/gmock.h>

#include "support/errors.h"
#include "support/runs.h"
#include "support/scratch.h"
#include "support/warnings.h"
#include "tapegrad/tapegrad.h"

namespace tapegrad::train {
namespace {

using testing::Contains;
using testing::Key;

/// Denoises each pixel on its own, from its value, the time and whatever is told about it.
class PixelNet : public nn::DenoisingNetwork {
 public:
  explicit PixelNet(const Json& config)
      : DenoisingNetwork(config), hidden_(config.get<int64_t>("hidden", 8)) {}

  Tensor predict(const Tensor& noisy, const Tensor& timesteps,
                 const NamedTensors& conditions) const override {
    const Tensor x =
        conditions.contains("picture") ? cat({noisy, conditions["picture"]}, 1) : noisy;
    Tensor h = in_(x) + time_(timesteps.view({-1, 1}) / 1000).view({-1, hidden_, 1, 1});
    if (conditions.contains("labels"))
      h = h + labels_(conditions["labels"]).view({-1, hidden_, 1, 1});
    return out_(silu(h));
  }

 private:
  int64_t hidden_;
  nn::Conv2d& in_ = add("in", nn::Conv2d(sizes().in_channels, hidden_, 1));
  nn::Linear& time_ = add("time", nn::Linear(1, hidden_));
  nn::Embedding& labels_ = add("labels", nn::Embedding(sizes().num_class_embeds + 1, hidden_));
  nn::Conv2d& out_ = add("out", nn::Conv2d(hidden_, sizes().out_channels, 1));
};

/// Shows the network a picture, through a layer that learns with it.
class Hint : public nn::Conditioner {
 public:
  explicit Hint(const Json& config) : Conditioner(config) {}

  NamedTensors encode(const NamedTensors& inputs) const override {
    return {{"picture", inputs["hint"] * gain_}};
  }
  NamedTensors blank(const NamedTensors& conditions) const override {
    return {{"picture", zeros_like(conditions["picture"])}};
  }

 private:
  Tensor& gain_ = add_parameter("gain", ones({1}));
};

class Scaled : public nn::Space {
 public:
  explicit Scaled(const Json& config) : Space(config), by_(config.get<double>("by")) {}

  Tensor encode(const Tensor& items) const override { return items / by_; }
  Tensor decode(const Tensor& samples) const override { return samples * by_; }

 private:
  double by_;
};

Tensor signs(const Tensor& x) { return x / abs(x); }

/// Each item is a hint of -1s and 1s, turned over and ten times as large.
struct Pairs : Dataset {
  static Tensor hint(Random& random) { return signs(randn({1, 3, 3}, random)); }

  int64_t size() const override { return 64; }
  Shape item_shape() const override { return {1, 3, 3}; }
  void read(int64_t /*index*/, Random& random, std::span<float> item) const override {
    std::ranges::copy((hint(random) * -10).to_vector<float>(), item.begin());
  }
  NamedTensors extras(int64_t /*index*/, Random& random) const override {
    return {{"hint", hint(random)}};
  }
};

DiffusionModel hinted(const Json& network, double scale) {
  nn::Model parts;
  parts.add("model", network);
  parts.add("hint", Hint(Json::object()));
  parts.add("space", Scaled(Json::object({{"by", scale}})));
  return DiffusionModel(std::move(parts));
}

std::vector<Option> pair_options(TrainOptions& options) {
  return {number_option<Json, double>("scale", options.extra["scale"], "Divides the data", 1, 100)};
}

std::unique_ptr<Task> make_pair_task(const TaskSetup& setup) {
  const Json network = Json::object({{"_class_name", "PixelNet"},
                                     {"sample_size", 3},
                                     {"in_channels", 2},
                                     {"out_channels", 1},
                                     {"hidden", 32}});
  return std::make_unique<DiffusionTask>(
      setup, hinted(network, setup.options.extra_or("scale", 10.0)), std::make_shared<Pairs>());
}

const bool has_own_parts = nn::register_component<PixelNet>("PixelNet") &&
                           nn::register_component<Hint>("Hint") &&
                           nn::register_component<Scaled>("Scaled") &&
                           register_task({"pairs", pair_options, make_pair_task});

class OwnParts : public testing::Test {
 protected:
  TrainOptions options(const std::string& task, int64_t steps) const {
    return {.task = task,
            .data = scratch / "data",
            .out = scratch / "run",
            .resume = true,
            .steps = steps,
            .batch_size = 8,
            .device = cpu,
            .threads = 1};
  }

  test::Warnings warnings;
  test::Scratch scratch;
};

TEST_F(OwnParts, ADenoiserIsSavedLoadedAndSampled) {
  const Json config = Json::object({{"in_channels", 3}, {"sample_size", Json::list({2, 5})}});
  const Pipeline own{PixelNet(config)};
  own.saved().save_safetensors(scratch / "own.safetensors");
  const Tensor samples = Pipeline::load(scratch / "own.safetensors").sample({.count = 2});
  EXPECT_EQ(samples.shape(), (Shape{2, 3, 2, 5}));
  EXPECT_TRUE(equal(samples, own.sample({.count = 2})));
  EXPECT_ERROR(own.saved().save_diffusers(scratch / "folder"), "no pipeline for a PixelNet");
}

TEST_F(OwnParts, TheImageTaskTrainsTheNetworkThatAModelFileNames) {
  save_image(scratch / "data/dark/a.png", zeros({1, 4, 6}));
  save_image(scratch / "data/light/b.png", ones({1, 4, 6}));
  TrainOptions run = options("image", 150);
  run.conditional = true;
  run.lr = 0.03;
  run.model = scratch.write("net.json", R"({"_class_name": "PixelNet", "hiden": 16})");
  EXPECT_ERROR(fit(run), "net.json", "hiden", "did you mean");
  scratch.write("net.json", R"({"_class_name": "PixelNet", "hidden": 16})");
  fit(run, {.on_step = [](const Status& status) { return status.step < 9; }});
  run.model.clear();
  EXPECT_TRUE(fit(run).finished());

  const Pipeline pipeline = Pipeline::load(run.out);
  EXPECT_LT(pipeline.sample({.label = "dark"}).mean().item(), -0.8);
  EXPECT_GT(pipeline.sample({.label = "light"}).mean().item(), 0.8);
}

TEST_F(OwnParts, AClassThatTheProgramLacksIsNamed) {
  struct Stranger : PixelNet {
    using PixelNet::PixelNet;
  };
  const Pipeline own{Stranger(Json::object({{"sample_size", 2}}))};
  EXPECT_ERROR(Pipeline{own.saved()}, "Stranger", "UNet2DModel", "register_component");
  EXPECT_ERROR(nn::register_component<Stranger>("PixelNet"), "another row");
}

TEST_F(OwnParts, AConditionerAndASpaceTrainOnPairsAndSampleFromTheRun) {
  TrainOptions run = options("pairs", 300);
  run.lr = 0.03;
  fit(run);
  const Pipeline pipeline = Pipeline::load(run.out);
  EXPECT_NE(pipeline.saved().weights.at("hint/gain").item(), 1);

  const Tensor hints = signs(randn({3, 1, 3, 3}));
  SampleOptions request = {.count = 3, .batch_size = 2, .inputs = {{"hint", hints}}};
  const Tensor made = pipeline.decode(pipeline.sample(request));
  EXPECT_LT(abs(made + (hints * 10)).mean().item(), 2);
  request.guidance = 0;
  EXPECT_GT(abs(pipeline.decode(pipeline.sample(request)) + (hints * 10)).mean().item(), 4);

  EXPECT_ERROR(pipeline.sample(), "no tensor \"hint\"");
  EXPECT_ERROR(pipeline.sample({.count = 2, .inputs = {{"hint", hints}}}), "hint", "1 sample or 2");
}

TEST_F(OwnParts, BothExportsKeepEveryComponentOfAUNetThatIsShownAPicture) {
  const nn::UNet2dConfig unet = {.sample_size = 3,
                                 .in_channels = 2,
                                 .out_channels = 1,
                                 .block_out_channels = {4, 4},
                                 .layers_per_block = 1,
                                 .norm_num_groups = 2,
                                 .attention_head_dim = 4};
  DiffusionModel model = hinted(Json::parse(unet.to_json(), "unet"), 2);
  model.get("hint").parameters()[0].fill_(3);
  const Pipeline own(std::move(model));
  own.saved().save_safetensors(scratch / "file");
  own.saved().save_diffusers(scratch / "folder");
  EXPECT_EQ(warnings.count("DDPMPipeline leaves out this model's \"hint\""), 1);

  const SampleOptions request = {.steps = 2, .inputs = {{"hint", randn({1, 1, 3, 3})}}};
  for (const char* name : {"file", "folder"}) {
    const Pipeline loaded = Pipeline::load(scratch / name);
    EXPECT_TRUE(equal(loaded.decode(loaded.sample(request)), own.sample(request) * 2)) << name;
  }
}

TEST_F(OwnParts, AnAdapterIsSavedWithItsNetworkAndMergedForDiffusers) {
  nn::UNet2d unet(
      {.sample_size = 2, .block_out_channels = {4}, .norm_num_groups = 2, .attention_head_dim = 4});
  nn::add_lora(unet, {.rank = 2});
  for (const Tensor& parameter : unet.parameters()) {
    if (parameter.requires_grad()) parameter.normal_(0, 0.1);
  }
  const Pipeline own(std::move(unet));
  own.saved().save_safetensors(scratch / "file");
  own.saved().save_diffusers(scratch / "folder");
  EXPECT_THAT(SavedModel::load(scratch / "file").weights, Contains(Key("conv_in.lora_A")));
  EXPECT_THAT(SavedModel::load(scratch / "folder").weights,
              testing::Not(Contains(Key("conv_in.lora_A"))));
  for (const char* name : {"file", "folder"}) {
    EXPECT_TRUE(allclose(Pipeline::load(scratch / name).sample({.steps = 2}),
                         own.sample({.steps = 2}), {.atol = 1e-4}))
        << name;
  }
}

TEST_F(OwnParts, AUsersTaskFineTunesABuiltInRunWithAdaptersAlone) {
  save_image(scratch / "data/a.png", rand({1, 4, 4}));
  TrainOptions run = options("image", 2);
  run.model = scratch.write("net.json", R"({"block_out_channels": [4]})");
  run.sample_every = 0;
  fit(run);
  const TaskFactory adapted = [](const TaskSetup& setup) {
    nn::Model parts;
    nn::add_lora(parts.add("model", Json::parse(setup.base.at("model"), "base")), {.rank = 1});
    return std::make_unique<DiffusionTask>(setup, DiffusionModel(std::move(parts)),
                                           std::make_shared<ImageDataset>(setup.options.data));
  };
  TrainOptions tuning = options("adapt", 3);
  tuning.out = scratch / "tuned";
  tuning.init = run.out;
  fit(tuning, {.on_step = [](const Status& status) { return status.step < 2; }}, adapted);
  EXPECT_TRUE(fit(tuning, {}, adapted).finished());

  SavedModel tuned = SavedModel::load(tuning.out);
  for (const auto& [name, weight] : SavedModel::load(run.out).weights) {
    EXPECT_TRUE(equal(tuned.weights.at(name), weight)) << name;
  }
  EXPECT_GT(amax(abs(tuned.weights.at("conv_out.lora_B"))).item(), 0);
  const double loss = evaluate(tuned, {.data = run.data}, adapted).at("loss");
  tuned.settings["task"] = "image";
  EXPECT_EQ(evaluate(tuned, {.data = run.data}).at("loss"), loss);
}

TEST_F(OwnParts, ANetworkThatCannotRelabelRefusesOtherClasses) {
  for (const char* name : {"data/a/1.png", "data/b/2.png", "other/b/1.png", "other/c/2.png"}) {
    save_image(scratch / name, rand({1, 2, 2}));
  }
  TrainOptions run = options("image", 1);
  run.conditional = true;
  run.model = scratch.write("net.json", R"({"_class_name": "PixelNet"})");
  fit(run);
  run.init = std::exchange(run.out, scratch / "same");
  EXPECT_TRUE(fit(run).finished());
  run.out = scratch / "tuned";
  run.data = scratch / "other";
  EXPECT_ERROR(fit(run), "relabelled()");
}

/// Has a weight for each of its positions, and takes them in fours.
struct Positions : nn::DenoisingNetwork {
  explicit Positions(const Json& config) : DenoisingNetwork(config) {}

  Tensor predict(const Tensor& noisy, const Tensor& /*timesteps*/,
                 const NamedTensors& /*conditions*/) const override {
    return noisy * pad(gains, {0, noisy.size(2) - gains.size(0)});
  }
  int64_t size_multiple() const override { return 4; }

  Tensor& gains = add_parameter("gains", rand(sizes().sample_size));
};

TEST_F(OwnParts, ANetworkOfWavesIsLoadedAtTheLengthThatItWasBuiltFor) {
  nn::register_component<Positions>("Positions");
  const Pipeline own{Positions(Json::object({{"sample_size", Json::list({10})}}))};
  const Tensor samples = Pipeline(own.saved()).sample();
  EXPECT_EQ(samples.shape(), (Shape{1, 1, 10}));
  EXPECT_TRUE(equal(samples, own.sample()));
}

TEST_F(OwnParts, ASpaceNeverLearnsFromTheDiffusionLoss) {
  struct Learned : Scaled {
    using Scaled::Scaled;
    Tensor& gain = add_parameter("gain", ones({1}));
  };
  nn::Model parts = nn::model_of(PixelNet(Json::object({{"sample_size", 2}})));
  const Learned& space = parts.add("space", Learned(Json::object({{"by", 1}})));
  const DiffusionModel model(std::move(parts));
  EXPECT_FALSE(space.gain.requires_grad() || space.training());
}

TEST_F(OwnParts, AComponentCannotTakeANameThatFilesUse) {
  for (const char* name : {"format", "checksum", "labels", "scheduler"}) {
    nn::Model parts;
    parts.add(name, Hint(Json::object()));
    EXPECT_ERROR(parts.configs(), name, "cannot be called");
  }
}

TEST_F(OwnParts, AnExportLoadsWithNotesThatAreNoJson) {
  SavedModel saved = Pipeline(PixelNet(Json::object({{"sample_size", 2}}))).saved();
  saved.settings["licence"] = "free for all uses";
  EXPECT_EQ(Pipeline(saved).sample_shape(), (Shape{1, 2, 2}));
}

TEST_F(OwnParts, ABatchsMembersAreItsNamedTensors) {
  Batch batch;
  batch = Loader(Pairs(), {.batch_size = 2}).batch(0);
  Batch copy = batch;
  copy.images = copy.images * 0;
  EXPECT_EQ(amax(abs(copy.part(1, 1)["images"])).item(), 0);
  EXPECT_EQ(amax(abs(copy.clips)).item(), 0);
  EXPECT_EQ(amax(abs(batch.images)).item(), 10);
}

TEST_F(OwnParts, ARunKeepsItsTasksOwnOptions) {
  TrainOptions run = options("pairs", 2);
  run.extra = {{"scale", 20}};
  fit(run);
  EXPECT_TRUE(fit(options("pairs", 3)).finished());
  EXPECT_EQ(Pipeline::load(run.out).decode(ones({1, 1, 3, 3})).mean().item(), 20);
  const SavedModel saved = SavedModel::load(run.out);
  saved.save_safetensors(scratch / "file");
  const TaskFactory expecting = [](const TaskSetup& setup) {
    EXPECT_EQ(setup.options.extra_or("scale", 0), 20);
    return make_task(setup);
  };
  evaluate(SavedModel::load(scratch / "file"), {.data = "any"}, expecting);
  fit({.task = "pairs", .data = "any", .out = scratch / "tuned", .init = run.out, .steps = 1}, {},
      expecting);
  run.extra = {{"scale", 30}};
  EXPECT_ERROR(fit(run), "scale was 20, and is now 30");
}

TEST_F(OwnParts, ATaskTakesOnlyItsOwnOptionsWithinTheirRange) {
  TrainOptions run = options("pairs", 1);
  run.extra = {{"scale", 0.5}};
  EXPECT_ERROR(fit(run), "`scale` must be a number from 1 to 100");
  run.extra = {{"scael", 2}};
  EXPECT_ERROR(fit(run), "`scael` does not apply");
  run.extra = {{"scale", 2}};
  run.flip = true;
  EXPECT_ERROR(fit(run), "train pairs: `flip` does not apply");
  run.task = "image";
  EXPECT_ERROR(fit(run), "train image: `scale` does not apply");
  EXPECT_ERROR(register_task({"image", pair_options, make_pair_task}), "new name");
}

TEST_F(OwnParts, TheLoaderStacksExtrasThatWereAugmentedAsTheirItems) {
  const Batch batch = Loader(Pairs(), {.batch_size = 5}).batch(3).part(1, 3);
  EXPECT_TRUE(batch["images"].is_same(batch.images));
  EXPECT_EQ(batch["hint"].shape(), (Shape{3, 1, 3, 3}));
  EXPECT_TRUE(equal(batch["hint"] * -10, batch.images));
  EXPECT_ERROR(batch["caption"], "no tensor \"caption\"", "hint, images");

  struct Ragged : Pairs {
    NamedTensors extras(int64_t index, Random& /*random*/) const override {
      return {{"caption", zeros({index})}};
    }
  };
  EXPECT_ERROR(Loader(Ragged()).batch(0), "caption", "one shape");
}

}  // namespace
}  // namespace tapegrad::train
