// Files as each format's first release wrote them, with what that release made of them. They
// are never written again: every later release must open them as they are. A vocoder's time
// layers have a fixed, large size, so in its file they are zeros and compressed.

#include <gtest/gtest.h>

#include "cli/program.h"
#include "io/file.h"
#include "nn/saved/model_files.h"
#include "support/chase.h"
#include "support/runs.h"
#include "tapegrad/autograd/media.h"
#include "tapegrad/autograd/ops/compare.h"
#include "tapegrad/autograd/ops/factories.h"
#include "tapegrad/nn/audio/audio_codec.h"
#include "tapegrad/nn/audio/audio_pipeline.h"
#include "tapegrad/nn/diffusion/pipeline.h"
#include "tapegrad/train/fit.h"

namespace tapegrad::test {
namespace {

using namespace std::string_literals;

std::string stored(const std::string& name) {
  return TAPEGRAD_TESTS_DIR "/cli/checkpoints/" + name;
}

std::string version_1(const std::string& task) { return stored("v1/" + task + ".h5"); }

TEST(Version1, AnImageModelSamples) {
  const Pipeline pipeline = Pipeline::load(version_1("image"));
  EXPECT_EQ(pipeline.config().classes, (std::vector<std::string>{"0", "1"}));
  const Tensor expected = tensor({0.751523, -0.460545, -0.553507, -0.727461, -0.267663, 0.051836,
                                  0.696191, -0.441914, -1.347184, 1.205081},
                                 {1, 1, 2, 5});
  EXPECT_TRUE(allclose(pipeline.sample({.steps = 2}), expected, {.atol = 1e-4}));
}

TEST(Version1, AnImageRunResumes) {
  const Scratch scratch;
  scratch.write("data/train-images-idx3-ubyte",
                "\0\0\10\3\0\0\0\2\0\0\0\2\0\0\0\5two small grey image"s);
  scratch.write("data/train-labels-idx1-ubyte", "\0\0\10\1\0\0\0\2\0\1"s);
  scratch.write("run/checkpoint.h5", io::read_file(version_1("image")));
  ASSERT_TRUE(run({"train", "image", "--data", scratch / "data", "--out", scratch / "run",
                   "--resume", "--steps", "4"})
                  .is(0, {"resumed at step 2"}));
  EXPECT_NEAR(logged(scratch / "run", "loss").at(0), 0.427535, 1e-4);
}

/// The one clip that the audio tasks were trained on: 8 bits at 8000 Hz.
std::string write_clip(const Scratch& scratch) {
  return scratch.write("data/clip.au",
                       ".snd\0\0\0\x18\0\0\0\x28\0\0\0\2\0\0\x1f\x40\0\0\0\1"
                       "Forty letters make one very short sound."s);
}

TEST(Version1, AnAudioModelSamples) {
  const AudioPipeline model = AudioPipeline::load(version_1("audio"));
  const Tensor expected =
      tensor({0.236453, -0.149486, -0.168550, -0.575644, -0.209727, -0.163533}, {1, 1, 2, 3});
  EXPECT_TRUE(allclose(model.pipeline().sample({.steps = 2}), expected, {.atol = 1e-4}));
  EXPECT_EQ(model.speak(expected).shape(), (Shape{1, 1, 384}));
  EXPECT_EQ(model.sample_rate(), 8000);
}

TEST(Version1, BothExportsSampleAsTheirCheckpoint) {
  const Tensor expected = AudioPipeline::load(version_1("audio")).sample({.steps = 2});
  for (const char* name : {"v1/audio.safetensors", "v1/audio-diffusers"}) {
    EXPECT_TRUE(equal(AudioPipeline::load(stored(name)).sample({.steps = 2}), expected)) << name;
  }
}

TEST(Version1, AUNetWhoseConfigNamesNoClassIsAUNet) {
  const Scratch scratch;
  const SavedModel saved = SavedModel::load(version_1("image"));
  Json config = Json::object();
  for (const auto& [key, value] : Json::parse(saved.setting("model"), "model").members()) {
    if (key != "_class_name") config.set(key, value);
  }
  io::Metadata metadata = saved.settings;
  metadata["model"] = config.dump();
  metadata["format_version"] = "1";
  write_weights(scratch / "old.safetensors", saved.weights, metadata);
  EXPECT_TRUE(equal(Pipeline::load(scratch / "old.safetensors").sample({.steps = 2}),
                    Pipeline(saved).sample({.steps = 2})));
}

TEST(Version1, AVocoderSpeaks) {
  const Scratch scratch;
  Vocoder::load(version_1("vocoder"))
      .reconstruct(write_clip(scratch), scratch / "out.wav", {.steps = 2, .matching = 0});
  EXPECT_TRUE(allclose(load_audio(scratch / "out.wav").samples[0].narrow(0, 0, 6),
                       tensor({0.60617, 0.04688, 0.07932, 0.04681, 0.40701, 0.45749}),
                       {.atol = 1e-4}));
}

TEST(Version1, ACodecEncodesAndDecodes) {
  const Scratch scratch;
  const AudioCodec codec = AudioCodec::load(version_1("codec"));
  const EncodedClip encoded = codec.encode(write_clip(scratch));
  EXPECT_EQ(encoded.tokens.to_vector<int64_t>(),
            (std::vector<int64_t>{7, 7, 1, 3, 1, 0, 7, 3, 3, 3, 0, 0, 4, 1, 0, 1, 5, 3, 4, 3}));
  EXPECT_TRUE(equal(EncodedClip::load(stored("v1/tokens.h5")).tokens, encoded.tokens));
  codec.decode(EncodedClip::load(stored("v1/tokens.h5")), scratch / "out.wav");
  EXPECT_TRUE(allclose(load_audio(scratch / "out.wav").samples[0].narrow(0, 0, 6),
                       tensor({0.00555, -0.00345, 0.03354, -0.02725, 0.03357, -0.01620}),
                       {.atol = 1e-4}));
}

TEST(Version1, EachAudioTaskResumesWithTheSameLoss) {
  const Scratch scratch;
  write_clip(scratch);
  for (const auto& [task, loss] :
       {std::pair{"audio"s, 0.529871}, {"vocoder", 0.435829}, {"codec", 18.78121}}) {
    scratch.write(task + "/checkpoint.h5", io::read_file(version_1(task)));
    ASSERT_TRUE(run({"train", task, "--data", scratch / "data", "--out", scratch / task, "--resume",
                     "--steps", "4", "--sample-every", "0"})
                    .is(0, {"resumed at step 2"}));
    EXPECT_NEAR(logged(scratch / task, "loss").at(0), loss, 1e-4 * loss) << task;
  }
}

TEST(Version2, AnExportWithASpaceAndAdaptersSamples) {
  const AudioPipeline model = AudioPipeline::load(stored("v2/adapted.safetensors"));
  const Tensor expected =
      tensor({0.492252, -0.410893, -0.474979, -0.285487, 0.020435, -0.283342}, {1, 1, 2, 3});
  EXPECT_TRUE(allclose(model.pipeline().sample({.steps = 2}), expected, {.atol = 1e-4}));
}

TEST(Version2, ARunOfSeveralComponentsAndPhasesResumes) {
  const Scratch scratch;
  scratch.write("stored/checkpoint.h5", io::read_file(stored("v2/phases.h5")));
  const auto with_adamw = [](const train::TaskSetup& setup) {
    EXPECT_EQ(setup.options.extra_or("pace", 0), 2);
    auto task = std::make_unique<Chase>();
    task->optimizer = {};
    return task;
  };
  train::fit({.task = "chase", .data = "none", .out = scratch / "stored", .resume = true}, {},
             with_adamw);
  train::fit({.task = "chase",
              .data = "none",
              .out = scratch / "fresh",
              .steps = 6,
              .batch_size = 4,
              .extra = {{"pace", 2}}},
             {}, with_adamw);
  EXPECT_TRUE(same_state(SavedModel::load(scratch / "stored").weights,
                         SavedModel::load(scratch / "fresh").weights, 1e-6));
}

}  // namespace
}  // namespace tapegrad::test
