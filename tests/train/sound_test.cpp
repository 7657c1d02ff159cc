#include <gmock/gmock.h>

#include <utility>

#include "core/check.h"
#include "support/errors.h"
#include "support/runs.h"
#include "support/scratch.h"
#include "support/sounds.h"
#include "tapegrad/autograd/media.h"
#include "tapegrad/data/audio_dataset.h"
#include "tapegrad/nn/audio/audio_pipeline.h"
#include "tapegrad/train/fit.h"
#include "tapegrad/train/reconstruct.h"

namespace tapegrad::train {
namespace {

using test::drum;
using test::logged;
using test::voice;
using testing::HasSubstr;
using testing::Not;

class Sounds : public testing::Test {
 protected:
  void train(const std::string& run, int64_t stop_at = INT64_MAX) {
    options.out = scratch / run;
    fit(options, {.on_message = [&](const std::string& line) { said += line + "\n"; },
                  .on_step = [=](const Status& status) { return status.step < stop_at; }});
  }

  /// Makes the task one of a tiny model of the default kind.
  void choose(const std::string& task) {
    options.task = task;
    options.model = scratch.write(
        "tiny.json", text(R"({{"_class_name": "Spectral{}", "width": 16, "blocks": 1,
                               "hop_length": 32, "segment_samples": 256, {}}})",
                          task == "codec" ? "Codec" : "Vocoder",
                          task == "codec" ? R"("encoder_blocks": 1, "codebook_size": 16)"
                                          : R"("n_fft": 128, "n_mels": 12)"));
  }

  std::unique_ptr<Task> task() const { return make_task({.options = options}); }

  test::Scratch scratch;
  TrainOptions options = {.data = scratch / "data",
                          .resume = true,
                          .steps = 2,
                          .batch_size = 2,
                          .device = cpu,
                          .threads = 1,
                          .sample_every = 0};
  std::string said;
};

class EachSpectralTask : public Sounds, public testing::WithParamInterface<std::string> {};

TEST_P(EachSpectralTask, LearnsLevelsAndPhasesAndShowsItOnWhatItHeldOut) {
  save_audio(scratch / "data/a.wav", voice(88000), 8000);
  choose(GetParam());
  options.extra["transpose"] = 0;
  options.batch_size = 4;
  train("before");
  options.steps = 400;
  train("after");
  EXPECT_THAT(said, HasSubstr("holding out 0.55 s"));
  EXPECT_THAT(said, HasSubstr("step 400, held out: a spectral SNR of"));
  const auto figure = [&](const char* run, const std::string& name) {
    return logged(scratch / run, "validation_" + name).back();
  };
  EXPECT_GT(figure("after", "spectral_snr"), figure("before", "spectral_snr") + 2);
  EXPECT_LT(figure("after", "phase_loss"), figure("before", "phase_loss") / 2);
  EXPECT_EQ(figure("after", "untrained_snr"), figure("before", "untrained_snr"));
}

TEST_P(EachSpectralTask, IsTheDefaultAndKeepsALengthAtEveryRate) {
  options.task = GetParam();
  options.steps = options.batch_size = 1;
  for (const int rate : {8000, 16000, 44100, 48000}) {
    save_audio(scratch / "data/a.wav", voice(3001), rate);
    const SavedModel saved = {task()->settings(), task()->model().state_dict()};
    EXPECT_THAT(saved.setting("model"), HasSubstr("Spectral"));
    EXPECT_THAT(saved.setting("model"), HasSubstr(std::to_string(rate)));
    reconstruct(saved, {scratch / "data/a.wav", scratch / text("{}.wav", rate)});
    EXPECT_EQ(load_audio(scratch / text("{}.wav", rate)).samples.shape(), Shape({1, 3001}));
  }
}

TEST_P(EachSpectralTask, ResumesExactlyAgainstACriticAndIsUsedWithout) {
  save_audio(scratch / "data/a.wav", voice(2000), 8000);
  choose(GetParam());
  train("plain");
  options.init = scratch / "plain";
  options.extra["adversarial"] = true;
  options.steps = 6;
  train("whole");
  train("broken", 3);
  train("broken");
  EXPECT_TRUE(test::same_run(scratch / "whole", scratch / "broken"));
  EXPECT_GT(logged(scratch / "whole", "model_adversarial_loss").back(), 0);
  reconstruct(SavedModel::load(scratch / "whole"), {scratch / "data", scratch / "out"});
  EXPECT_EQ(load_audio(scratch / "out/a.wav").samples.size(1), 2000);

  EXPECT_THAT(std::exchange(said, ""), HasSubstr("against a critic"));
  options.init = scratch / "whole";
  options.extra["adversarial"] = false;
  train("plain again");
  EXPECT_THAT(said, Not(HasSubstr("against a critic")));
}

INSTANTIATE_TEST_SUITE_P(, EachSpectralTask, testing::Values("vocoder", "codec"),
                         [](const auto& task) { return task.param; });

TEST_F(Sounds, WhatIsHeldOutIsNeverTrainedOnAtAnyPitch) {
  // Only the middle twentieth is below 0.
  const Tensor side = full({47500}, 0.5);
  save_audio(scratch / "data/a.wav", cat({side, full({5000}, -0.5), side}), 8000);
  choose("vocoder");
  const auto made = task();
  const auto all = [](const Dataset& data) { return read_items(data, 0, data.size()); };
  EXPECT_GT(made->data()->size(), 8 * 95000 / 256);
  // Resampling may round a border by one sample.
  EXPECT_LT(amax(sum((all(*made->data()) < -0.2).to(float32), {1, 2})).item(), 2);
  EXPECT_LE(amax(all(*made->held_out())).item(), 0);
}

TEST_F(Sounds, TheWaveModelsAreChosenByAFileAndTakeNoCritic) {
  save_audio(scratch / "data/a.wav", voice(2000), 8000);
  for (const auto& [name, kind, key] :
       {std::array{"vocoder", "DiffWave", "residual_layers"}, {"codec", "Codec", "channels"}}) {
    options.task = name;
    options.extra.clear();
    for (const std::string& file :
         {text(R"({{"_class_name": "{}"}})", kind), text(R"({{"{}": 2}})", key)}) {
      options.model = scratch.write("model.json", file);
      EXPECT_EQ(Json::parse(task()->settings().at("model"), "model")["_class_name"], kind);
    }
    options.extra["adversarial"] = true;
    EXPECT_ERROR(task(), "adversarial", "default kind");
  }
}

TEST_F(Sounds, HitsAreLearntFromTheirOnsetAndWordsAsSpectrograms) {
  options.task = "audio";
  options.extra["transpose"] = 0;
  save_audio(scratch / "data/a.wav", drum(100, 8000), 8000);
  save_audio(scratch / "data/b.wav", cat({zeros({777}), drum(100, 8000) / 2}), 8000);
  const auto hits = task();
  EXPECT_THAT(hits->settings().at("audio"), HasSubstr("Hits"));
  const Tensor pictures = read_items(*hits->data(), 0, 2);
  EXPECT_LT(mean(abs(pictures[0] - pictures[1])).item(), 0.03);

  // Neither silence nor a stray recording makes the pictures longer.
  save_audio(scratch / "data/c.wav", cat({zeros({40000}), drum(100, 8000, 3)}), 8000);
  save_audio(scratch / "data/d.wav", voice(100000), 8000);
  EXPECT_NEAR(Json::parse(task()->settings().at("audio"), "audio").get<double>("samples"), 2800,
              200);

  options.extra["one_shots"] = false;
  EXPECT_THAT(task()->settings().at("audio"), Not(HasSubstr("Hits")));
  options.extra.erase("one_shots");
  save_audio(scratch / "data/b.wav", voice(4000), 8000);
  EXPECT_THAT(task()->settings().at("audio"), Not(HasSubstr("Hits")));
}

TEST_F(Sounds, NotesAreNotTransposed) {
  options.task = "audio";
  options.conditional = true;
  for (const auto& [name, items] : {std::pair{"tom", 9}, {"C#3", 1}}) {
    options.data = scratch / text("set{}", items);
    save_audio(scratch / text("set{}/{}/a.wav", items, name), drum(139, 8000), 8000);
    EXPECT_EQ(task()->data()->size(), items);
  }
}

TEST_F(Sounds, AModelOfHitsResumesExactlyAndVariesAFileFromItsOnset) {
  options.task = "audio";
  options.steps = 3;
  options.extra["transpose"] = 0;
  options.extra["one_shots"] = true;
  options.model = scratch.write("tiny.json", R"({"block_out_channels": [8], "mid_block_type": null,
                                                 "sample_size": [48, 16]})");
  save_audio(scratch / "data/a.wav", drum(100, 8000, 1), 8000);
  train("whole");
  train("broken", 1);
  train("broken");
  EXPECT_TRUE(test::same_run(scratch / "whole", scratch / "broken"));

  const auto model = AudioPipeline::load(scratch / "whole");
  const Tensor hit = drum(200, 16000) * exp(linspace(0, -4, 8000));
  save_audio(scratch / "late.wav", cat({zeros({3000}), hit}).expand({2, -1}), 16000);
  const Tensor from = model.spectrogram_of(scratch / "late.wav");
  const Tensor same = model.trimmed(model.sample({.from = from, .strength = 0})[0]);
  EXPECT_NEAR(same.size(1), 2200, 400);
  EXPECT_GT(amax(abs(same.slice(1, 0, 80))).item(), 0.4);
  EXPECT_NEAR(argmax(sum(square(rfft(same[0], {.n = 8000})), 1), 0).item(), 200, 15);
  // This model cannot draw the sound, and yet the variations are of it.
  const SampleOptions job = {.count = 2, .steps = 5, .from = from};
  const Tensor varied = model.draw(job);
  EXPECT_GT(l1_loss(varied[0], varied[1]).item(), 0.01);
  EXPECT_LT(mean(abs(varied - from)).item(),
            mean(abs(model.pipeline().sample(job) - from)).item() / 3);

  options.init = scratch / "whole";
  options.sample_rate = 16000;
  train("faster");
  EXPECT_EQ(AudioPipeline::load(scratch / "faster").sample({.steps = 1}).size(2),
            2 * model.sample({.steps = 1}).size(2));
  options.extra["one_shots"] = false;
  EXPECT_ERROR(train("other"), "one_shots", "cannot change");
}

}  // namespace
}  // namespace tapegrad::train
