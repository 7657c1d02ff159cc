// A few steps of each task through the training loop, on tiny models and made-up data.

#include <numeric>

#include "core/check.h"
#include "cuda/gpu.h"
#include "support/memory_reuse.h"
#include "support/runs.h"
#include "support/scratch.h"
#include "tapegrad/autograd/media.h"
#include "tapegrad/autograd/ops.h"
#include "tapegrad/autograd/profile.h"
#include "tapegrad/nn/audio/vocoder.h"
#include "tapegrad/nn/diffusion/pipeline.h"
#include "tapegrad/nn/linear.h"
#include "tapegrad/optim/optimizer.h"
#include "tapegrad/train/fit.h"

namespace tapegrad::test {
namespace {

constexpr int64_t steps = 6;

std::string model_of(const std::string& task) {
  if (task == "dit") {
    return R"({"_class_name": "DiTTransformer2DModel", "sample_size": 8, "in_channels": 1,
               "patch_size": 4, "num_layers": 1, "num_attention_heads": 2, "attention_head_dim": 4})";
  }
  if (task == "spectral_vocoder") {
    return R"({"_class_name": "SpectralVocoder", "segment_samples": 32, "n_fft": 16, "n_mels": 4,
               "hop_length": 8, "width": 4, "blocks": 1})";
  }
  if (task == "spectral_codec") {
    return R"({"_class_name": "SpectralCodec", "segment_samples": 32, "hop_length": 8, "width": 4,
               "blocks": 1, "encoder_blocks": 0, "codebooks": 2, "codebook_size": 8})";
  }
  if (task == "effect") {
    return R"({"stacks": [{"channels": 3, "kernel_size": 3, "dilations": [1, 4]},
                          {"channels": 2, "kernel_size": 2, "dilations": [2]}]})";
  }
  if (task == "lstm_effect") {
    return R"({"_class_name": "LstmEffect", "hidden_size": 3, "num_layers": 1, "warm_up": 2})";
  }
  if (task == "vocoder") {
    return R"({"segment_samples": 64, "n_fft": 16, "n_mels": 4, "upsample_strides": [2, 2],
               "residual_channels": 4, "residual_layers": 2, "dilation_cycle": 2})";
  }
  if (task == "codec") {
    return R"({"segment_samples": 64, "channels": 2, "strides": [2, 2], "latent_channels": 4,
               "codebooks": 2, "codebook_size": 8, "codebook_dim": 2, "stft_sizes": [32, 16]})";
  }
  return R"({"sample_size": 8, "in_channels": 1, "out_channels": 1,
             "block_out_channels": [4, 8], "dropout": 0.1,
             "down_block_types": ["DownBlock2D", "AttnDownBlock2D"],
             "up_block_types": ["AttnUpBlock2D", "UpBlock2D"],
             "layers_per_block": 1, "norm_num_groups": 2, "attention_head_dim": 4})";
}

class Training : public GpuTest {
 protected:
  /// `kind` ends in a task, or is for images "dit", with that network and Muon, "sprites", which
  /// are folded and have alpha, "upscaler", or "adapter", which brings tags and rehearses a class.
  train::TrainOptions options(const std::string& kind, const std::string& run, Device device) {
    std::string task = kind.substr(kind.find('_') + 1);
    if (task != "audio" && task != "vocoder" && task != "codec" && task != "effect") task = "image";
    manual_seed(0);
    for (int i = 0; i < 4; ++i) {
      const std::string stem = text("{}/class{}/{}", task, i % 2, i);
      if (task == "image") {
        save_image(scratch_ / (stem + ".png"), rand({kind == "sprites" ? 4 : 1, 8, 8}));
      } else {
        save_audio(scratch_ / (stem + ".wav"), rand({1, task == "effect" ? 4096 : 600}) - 0.5,
                   8000);
      }
    }
    train::TrainOptions result = {.task = task,
                                  .data = scratch_ / task,
                                  .out = scratch_ / run,
                                  .model = scratch_.write("model.json", model_of(kind)),
                                  .resume = true,
                                  .steps = steps,
                                  .batch_size = 3,
                                  .optimizer = kind == "dit" ? "muon" : "adamw",
                                  .accumulate = 2,
                                  .conditional = task == "image",
                                  .device = device,
                                  .log_every = 1,
                                  .sample_every = 0};
    if (kind == "sprites") {
      result.channels = 4;
      result.extra["patch"] = 2;
    }
    if (task == "effect") {
      result.input = result.data;
      result.delay = 1;
      result.seconds = 0.004;
      result.extra["hold_out"] = 0.002;
    }
    if (kind == "upscaler") result.upscale = 2;
    if (kind == "adapter") {
      train::TrainOptions base = options("image", "base", cpu);
      train::fit(base);
      scratch_.write("image/class1/1.txt", "tagged");
      result.data = scratch_ / "image/class1";
      result.label_pattern = "(1|3)";
      result.init = base.out;
      result.lora = 2;
      result.captions = true;
    }
    return result;
  }

  static void expect_close_losses(const std::string& a, const std::string& b, double tolerance) {
    const std::vector<double> actual = logged(a, "loss");
    const std::vector<double> expected = logged(b, "loss");
    ASSERT_EQ(actual.size(), steps);
    for (int i = 0; i < steps; ++i) {
      EXPECT_NEAR(actual[i], expected[i], tolerance * expected[i]) << "step " << i + 1;
    }
  }

 private:
  Scratch scratch_;
};

class TaskOnGpu : public Training, public testing::WithParamInterface<std::string> {};

TEST_P(TaskOnGpu, TrainsAsOnTheCpu) {
  const auto here = options(GetParam(), "cpu", cpu);
  auto there = options(GetParam(), "cuda", cuda);
  there.sample_every = GetParam() == "audio" ? 0 : steps;
  train::fit(here);
  train::fit(there);
  expect_close_losses(there.out, here.out, 1e-3);
}

TEST_P(TaskOnGpu, ReplaysItsStepAndGetsTheSameBitsAsWithout) {
  const auto replayed = options(GetParam(), "replayed", cuda);
  const ReuseMode each_is_counted(MemoryReuse::none);
  std::vector<int64_t> allocated = {memory_stats(cuda).system_allocations};
  train::fit(replayed, {.on_step = [&](const train::Status& /*status*/) {
               allocated.push_back(memory_stats(cuda).system_allocations);
               return true;
             }});
  EXPECT_LT(10 * (allocated[5] - allocated[4]), allocated[2] - allocated[1]);

  const auto eager = options(GetParam(), "eager", cuda);
  const Profile needs_to_see_each_op;
  train::fit(eager);
  EXPECT_TRUE(same_run(replayed.out, eager.out));
}

TEST_P(TaskOnGpu, TrainsInHalfPrecision) {
  const auto full = options(GetParam(), "float32", cpu);
  train::fit(full);
  auto brain = options(GetParam(), "bfloat16", cuda);
  brain.precision = bfloat16;
  train::fit(brain);
  expect_close_losses(brain.out, full.out, 0.1);

  // The loss scale first has to fall to its level.
  auto half = options(GetParam(), "float16", cuda);
  half.precision = float16;
  half.steps = 20;
  train::fit(half);
  EXPECT_EQ(logged(half.out, "loss").size() + take_warnings("is skipped"), 20);
  EXPECT_GE(logged(half.out, "loss").size(), 5);
}

INSTANTIATE_TEST_SUITE_P(, TaskOnGpu,
                         testing::Values("image", "audio", "vocoder", "codec", "dit", "sprites",
                                         "upscaler", "adapter", "spectral_vocoder",
                                         "spectral_codec", "effect", "lstm_effect"),
                         [](const auto& info) { return info.param; });

TEST_F(Training, DrawsUnderAMaskThroughWindowsAsOnTheCpu) {
  const auto run = options("image", "run", cpu);
  train::fit(run);
  const SampleOptions wanted = {
      .steps = 1, .from = rand({1, 8, 12}), .mask = rand({8, 12}), .tile = true};
  const Tensor difference =
      Pipeline::load(run.out, cuda).sample(wanted) - Pipeline::load(run.out).sample(wanted);
  EXPECT_LT(amax(abs(difference)).item(), 1e-3);
}

/// Two phases with noise of their own, the second of which reads an extra of the batch.
class Rivals : public train::Task {
 public:
  explicit Rivals(const train::TaskSetup& /*setup*/) {}

  nn::Module& model() override { return model_; }
  std::shared_ptr<const train::Dataset> data() const override { return std::make_shared<Data>(); }
  ModelSettings settings() const override { return {{"task", "image"}}; }
  train::Recipe recipe() const override { return {.graph = true}; }

  std::vector<train::Phase> phases() override {
    const auto loss_on = [this](const char* name) {
      return [this, name](const train::Batch& batch, Random& random) {
        return train::Loss{
            mse_loss(second_(first_(batch[name])), randn_like(batch.images, random))};
      };
    };
    return {{"first", {&first_}, loss_on("images")}, {"second", {&second_}, loss_on("other")}};
  }

 private:
  struct Data : train::Dataset {
    int64_t size() const override { return 50; }
    Shape item_shape() const override { return {4}; }
    void read(int64_t index, Random& /*random*/, std::span<float> item) const override {
      std::ranges::fill(item, static_cast<float>(index) / 50);
    }
    NamedTensors extras(int64_t /*index*/, Random& random) const override {
      return {{"other", randn({4}, random)}};
    }
  };

  nn::Model model_;
  nn::Linear& first_ = model_.add("model", nn::Linear(4, 4));
  nn::Linear& second_ = model_.add("rival", nn::Linear(4, 4));
};

TEST_F(Training, ReplaysPhasesWithNewNoiseAndNewExtras) {
  const auto make = [](const train::TaskSetup& setup) { return std::make_unique<Rivals>(setup); };
  const auto here = options("image", "cpu", cpu);
  const auto there = options("image", "cuda", cuda);
  train::fit(here, {}, make);
  const ReuseMode each_is_counted(MemoryReuse::none);
  std::vector<int64_t> allocated = {memory_stats(cuda).system_allocations};
  const auto note = [&](const train::Status& /*status*/) {
    allocated.push_back(memory_stats(cuda).system_allocations);
    return true;
  };
  train::fit(there, {.on_step = note}, make);
  EXPECT_LT(4 * (allocated[5] - allocated[4]), allocated[2] - allocated[1]);
  expect_close_losses(there.out, here.out, 1e-4);
}

/// A user's task whose loss takes a factor from the host, which changes after a capture would.
class Annealed : public train::Task {
 public:
  explicit Annealed(const train::TaskSetup& setup)
      : data_(std::make_shared<train::ImageDataset>(setup.options.data)) {}

  nn::Module& model() override { return layer_; }
  std::shared_ptr<const train::Dataset> data() const override { return data_; }
  ModelSettings settings() const override { return {{"task", "image"}}; }
  train::Loss loss(const train::Batch& batch, Random& /*random*/) override {
    return {mean(square(layer_(batch.images))) * (batch.step < 4 ? 1 : 10)};
  }

 private:
  std::shared_ptr<const train::Dataset> data_;
  nn::Linear layer_{8, 1};
};

TEST_F(Training, AUsersTaskSeesEachStepsHostValues) {
  const auto make = [](const train::TaskSetup& setup) { return std::make_unique<Annealed>(setup); };
  const auto here = options("image", "cpu", cpu);
  const auto there = options("image", "cuda", cuda);
  train::fit(here, {}, make);
  train::fit(there, {}, make);
  expect_close_losses(there.out, here.out, 1e-3);
}

TEST_F(Training, RunningAheadOfTheGpuChangesNothing) {
  auto each = options("upscaler", "each", cuda);
  auto ahead = options("upscaler", "ahead", cuda);
  each.steps = ahead.steps = ahead.log_every = 44;
  train::fit(each);
  train::fit(ahead, {.on_step = [](const train::Status& status) { return status.step < 41; }});
  train::fit(ahead);
  const std::vector<double> losses = logged(each.out, "loss");
  EXPECT_NEAR(logged(ahead.out, "loss").at(0), std::reduce(losses.begin(), losses.end()) / 44,
              1e-5);
  const StateDict weights = SavedModel::load(ahead.out).weights;
  for (const auto& [name, expected] : SavedModel::load(each.out).weights) {
    EXPECT_TRUE(equal(weights.at(name), expected)) << name;
  }
}

TEST_F(Training, TheDefaultModelLearnsInBfloat16AndResumesToTheSameBits) {
  if (is_simulated()) GTEST_SKIP() << "it would take the simulator an hour";
  const Scratch scratch;
  const Tensor across = linspace(-1, 1, 32);
  for (int i = 0; i < 64; ++i) {
    const Tensor centre = rand({2}) - 0.5;
    const Tensor disc = square(across - centre[0]) + square(across - centre[1]).unsqueeze(1) < 0.2;
    save_image(scratch / text("discs/{}.png", i), disc.to(float32) * rand({3, 1, 1}));
  }
  const auto trained = [&](const char* name, Dtype precision, int64_t stop = INT64_MAX) {
    train::fit({.task = "image",
                .data = scratch / "discs",
                .out = scratch / name,
                .resume = true,
                .steps = 400,
                .device = cuda,
                .precision = precision,
                .log_every = 50,
                .sample_every = 0},
               {.on_step = [&](const train::Status& status) { return status.step != stop; }});
    return logged(scratch / name, "loss");
  };
  const std::vector<double> losses = trained("whole", bfloat16);
  EXPECT_LT(losses.back(), losses.front() / 4);
  EXPECT_NEAR(losses.back(), trained("float32", float32).back(), 0.1 * losses.back());
  trained("resumed", bfloat16, 123);
  trained("resumed", bfloat16);
  EXPECT_TRUE(same_run(scratch / "whole", scratch / "resumed"));
}

TEST_F(Training, ACheckpointResumesOnTheOtherDevice) {
  const auto unbroken = options("image", "unbroken", cpu);
  train::fit(unbroken);
  for (const int64_t stop : {2, 4, 6}) {
    train::fit(options("image", "moved", stop == 4 ? cpu : cuda),
               {.on_step = [&](const train::Status& status) { return status.step < stop; }});
  }
  expect_close_losses(options("image", "moved", cpu).out, unbroken.out, 1e-3);
}

TEST_F(Training, APipelineSamplesAsOnTheCpu) {
  const auto run = options("image", "run", cpu);
  train::fit(run);
  const SampleOptions job = {.count = 2, .steps = 5, .sampler = Sampler::ddpm, .guidance = 2};
  const Tensor expected = Pipeline::load(run.out).sample(job);
  EXPECT_TRUE(allclose(Pipeline::load(run.out, cuda).sample(job), expected, {.atol = 1e-3}));
}

TEST_F(Training, AVocoderSpeaksAsOnTheCpu) {
  for (const char* kind : {"vocoder", "spectral_vocoder"}) {
    const auto run = options(kind, text("run_{}", kind), cpu);
    train::fit(run);
    const Vocoder vocoder = Vocoder::load(run.out);
    const Tensor mel = vocoder.log_mel()(rand({2, 64}) - 0.5);
    EXPECT_TRUE(allclose(Vocoder::load(run.out, cuda).speak(mel, {.steps = 2}),
                         vocoder.speak(mel, {.steps = 2}), {.atol = 1e-3}))
        << kind;
  }
}

TEST_F(Training, MoreParametersThanOneKernelTakesAreUpdatedAsOnTheCpu) {
  const auto weights_on = [](Device device) {
    manual_seed(5);
    std::vector<Tensor> weights(100);
    for (int i = 0; i < 100; ++i) weights[i] = randn({i * 7 % 75}).to(device).requires_grad_();
    optim::AdamW optimizer(weights, {.lr = 0.1}, {.max_grad_norm = 1, .ema = optim::EmaOptions()});
    for (int step = 0; step < 3; ++step) {
      for (const Tensor& weight : weights) weight.set_grad(randn_like(weight));
      optimizer.step();
    }
    for (Tensor& weight : weights) weight = cat({weight, optimizer.average(weight)});
    weights.push_back(optimizer.grad_norm().to(float32).reshape({1}));
    return cat(weights).to(cpu);
  };
  EXPECT_TRUE(allclose(weights_on(cuda), weights_on(cpu), {.atol = 1e-5}));
}

}  // namespace
}  // namespace tapegrad::test
