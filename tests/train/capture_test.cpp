#include <gtest/gtest.h>

#include "io/audio/samples.h"
#include "io/file.h"
#include "support/errors.h"
#include "support/pedal.h"
#include "support/runs.h"
#include "support/scratch.h"
#include "support/values.h"
#include "support/warnings.h"
#include "tapegrad/autograd/media.h"
#include "tapegrad/nn/audio/clip_info.h"
#include "tapegrad/nn/audio/effect.h"
#include "tapegrad/train/apply.h"
#include "tapegrad/train/fit.h"

namespace tapegrad::test {
namespace {

using namespace train;

class Capture : public testing::Test {
 protected:
  static constexpr int rate = 16000;

  std::string saved(const std::string& name, const Tensor& sound,
                    SampleFormat format = SampleFormat::float32, int own_rate = rate) const {
    save_audio(scratch / name, sound, own_rate, format);
    return scratch / name;
  }

  TrainOptions options(const Tensor& input, const Tensor& result) const {
    return {.task = "effect",
            .data = saved("wet.wav", result),
            .input = saved("dry.wav", input),
            .out = scratch / "run",
            .model = scratch.write("small.json", R"({"stacks": [{"channels": 4, "kernel_size": 3,
                                                                 "dilations": [1, 2, 1]}]})"),
            .steps = 1,
            .seconds = 0.02,
            .device = cpu,
            .sample_every = 0,
            .overwrite = true};
  }

  static int64_t delay_of(const TrainOptions& given) {
    return Json::parse(make_task({given})->settings().at("recordings"), "").get<int64_t>("delay");
  }
  static std::string data_of(const TrainOptions& given) {
    return make_task({given})->data()->fingerprint();
  }

  Scratch scratch;
  Tensor dry = plucks(16);
  Tensor wet = overdriven(dry);
};

TEST_F(Capture, FindsADelayOfEitherSignAndKeepsAFewSamples) {
  for (const int64_t delay : {-9000, -7, 9, 333, 40000}) {
    for (const double polarity : {1, -1}) {
      const Tensor recorded = polarity * pad(wet, {delay, 500});
      const int64_t kept = delay - delay_of(options(dry, recorded + (1e-3 * randn_like(recorded))));
      EXPECT_TRUE(kept >= 0 && kept <= 4) << kept << " of " << delay;
    }
  }
  EXPECT_EQ(delay_of(options(dry, wet)), 0);
  EXPECT_EQ(delay_of(options(dry, dry)), 0);
}

TEST_F(Capture, FindsTheDelayThroughSilenceHissGainAndHeldNotes) {
  const Tensor held = 0.2 * sin(arange(30000).to(float32) * 0.02);
  const Tensor input = cat({zeros({30000}), dry, zeros({20000}), held});
  for (const double gain : {0.01, 1.0, 100.0}) {
    const Tensor result = pad(overdriven(gain * input), {300, 0});
    const int64_t delay =
        delay_of(options(input, result + (0.01 * amax(result) * randn_like(result))));
    EXPECT_TRUE(delay >= 296 && delay <= 300) << delay << " at a gain of " << gain;
  }
  const Warnings warnings;
  delay_of(options(held, pad(overdriven(held), {300, 0})));
  EXPECT_EQ(warnings.count("is a guess"), 1);
}

TEST_F(Capture, AHeldNoteTakesTheDelayAndThePolarityOfItsFolder) {
  TrainOptions run = options(dry, wet);
  const std::array inputs = {dry, 0.2 * sin(arange(30000).to(float32) * 0.02), plucks(6, 3),
                             zeros({9000})};
  for (size_t i = 0; i < inputs.size(); ++i) {
    saved("in/" + std::to_string(i) + ".wav", inputs[i]);
    saved("out/" + std::to_string(i) + ".wav", pad(overdriven(inputs[i]), {2000, 0}));
  }
  run.input = scratch / "in";
  run.data = scratch / "out";
  const Warnings warnings;
  const std::string found = data_of(run);
  EXPECT_EQ(warnings.count("3.wav is silent"), 1);
  run.delay = delay_of(run);
  EXPECT_EQ(data_of(run), found);
}

TEST_F(Capture, LearnsTheSameFromRecordingsAsPeopleMakeThem) {
  const std::string clean = data_of(options(dry, wet));
  EXPECT_EQ(data_of(options(pad(dry, {20000, 0}), pad(wet, {20000, 0}))), clean);
  EXPECT_EQ(data_of(options(dry, cat({wet, 1e-4 * randn({9000})}))), clean);
  EXPECT_EQ(data_of(options(stack({1e-4 * randn_like(dry), dry}), stack({wet, wet}))), clean);
  EXPECT_NE(data_of(options(dry, -wet)), clean);
}

TEST_F(Capture, EachPairOfTwoFoldersHasItsOwnDelayAndPolarity) {
  TrainOptions run = options(dry, wet);
  for (int take = 0; take < 3; ++take) {
    const std::string name = std::to_string(take);
    const Tensor input = plucks(6, take + 1);
    saved("in/" + name + ".flac", input, SampleFormat::int24);
    saved("out/" + name + ".wav",
          (take == 1 ? -1 : 1) * pad(overdriven(input), {(take * 701) - 300, 0}),
          SampleFormat::int16);
  }
  saved("out/alone.wav", wet);
  run.input = scratch / "in";
  run.data = scratch / "out";
  run.steps = 400;
  const Warnings warnings;
  EXPECT_LT(fit(run).validation_loss, 0.01);
  EXPECT_EQ(warnings.count("alone.wav"), 1);
}

TEST_F(Capture, RecordingsThatCannotTeachAreRefusedWithTheCause) {
  EXPECT_ERROR(fit(options(wet, dry)), "swapped");
  EXPECT_ERROR(fit(options(dry, overdriven(plucks(16, 5)))), "unrelated");
  EXPECT_ERROR(fit(options(dry, (5 * wet).clamp(-1, 1))), "wet.wav is clipped", "lower level");
  EXPECT_ERROR(fit(options(dry, zeros_like(wet))), "wet.wav is silent");
  EXPECT_ERROR(fit(options(dry, stack({wet, dry}))), "different sound in its channels 1 and 2");
  EXPECT_ERROR(fit(options(dry.slice(0, 0, 900), wet)), "900 samples");
  EXPECT_ERROR(fit(options(dry, Tensor(io::resample(wet.unsqueeze(0).array(), 10000, 10002)))),
               "drifts");
  EXPECT_ERROR(fit(options(dry, cat({wet.slice(0, 0, 30000), wet.slice(0, 30064)}))), "drifts",
               "-64");
  TrainOptions run = options(dry, wet);
  saved("wet.wav", wet, SampleFormat::int16, 44100);
  EXPECT_ERROR(fit(run), "16000 Hz", "44100 Hz");
  run.input = "";
  EXPECT_ERROR(fit(run), "`input` is required");
}

TEST_F(Capture, AFewClippedSamplesAreLeftOut) {
  TrainOptions run = options(dry, wet);
  run.steps = 50;
  fit(run);
  const auto esr = [&](const Tensor& result) {
    return evaluate(SavedModel::load(run.out),
                    {saved("x.wav", result), run.input, "", {}, cpu})["esr"];
  };
  const Tensor clipped = wet.clone();
  clipped.narrow(0, 5000, 200).fill_(1);
  const Warnings warnings;
  EXPECT_NEAR(esr(clipped) / esr(wet), 1, 0.05);
  EXPECT_EQ(warnings.count("x.wav is clipped, in 200 samples"), 1);
}

TEST_F(Capture, AGivenDelaySkipsTheChecksAndStaysWithItsRecordings) {
  TrainOptions run = options(wet, dry);
  run.delay = -1;
  fit(run);
  run.delay.reset();
  run.resume = true;
  run.steps = 2;
  EXPECT_EQ(fit(run).step, 2);
  run.init = std::exchange(run.out, scratch / "next");
  EXPECT_ERROR(fit(run), "swapped");
}

TEST_F(Capture, LearnsThePedalAndReportsWhatApplyGives) {
  TrainOptions run = options(dry, pad(wet, {100, 0}));
  run.steps = 500;
  run.sample_every = 500;
  fit(run);
  EXPECT_LT(logged(run.out, "validation_esr").back(), 0.005);
  EXPECT_NE(io::read_file(run.out + "/samples/000500.svg").find("held-out ESR"), std::string::npos);

  const SavedModel model = SavedModel::load(run.out);
  const Tensor unheard = plucks(8, 9);
  const Tensor recorded = pad(overdriven(unheard), {100, 0});
  apply(model, {.in = saved("new.wav", unheard), .out = scratch / "played.wav"});
  const Tensor target = recorded.narrow(0, delay_of(run), unheard.numel());
  const double esr = (sum((load_audio(scratch / "played.wav").samples[0] - target).square()) /
                      sum(target.square()))
                         .item();
  auto figures = evaluate(model, {saved("x.wav", recorded), scratch / "new.wav", "", {}, cpu});
  EXPECT_LT(esr, 0.005);
  EXPECT_NEAR(figures["esr"] / esr, 1, 0.01);
  for (const int64_t later : {-100, -97, 333}) {
    figures = evaluate(
        model, {saved("x.wav", -pad(recorded, {later, 0})), scratch / "new.wav", "", {}, cpu});
    EXPECT_NEAR(figures["loss"] / esr, 1, 0.1) << later;
  }
  EXPECT_GT(evaluate(model, {scratch / "x.wav", scratch / "new.wav", "", {}, cpu, 0})["esr"], 1);
}

TEST_F(Capture, ResumesToTheSameBits) {
  for (const char* architecture : {"nano", "lstm"}) {
    TrainOptions run = options(dry, pad(wet, {50, 0}));
    run.model = "";
    run.extra["architecture"] = architecture;
    run.steps = 4;
    run.log_every = 1;
    run.out = scratch / architecture;
    fit(run);
    const std::string whole = std::exchange(run.out, run.out + "-cut");
    fit(run, {.on_step = [](const Status& status) { return status.step < 2; }});
    run.resume = true;
    run.extra.clear();
    fit(run);
    EXPECT_TRUE(same_run(whole, run.out)) << architecture;
  }
}

TEST_F(Capture, GoesOnFromANamFile) {
  TrainOptions run = options(dry, wet);
  run.steps = 200;
  const double reached = fit(run).validation_loss.value_or(0);
  SavedModel::load(run.out).save_nam(scratch / "pedal.nam");
  run.init = scratch / "pedal.nam";
  run.model = "";
  run.steps = 1;
  run.lr = 1e-7;
  EXPECT_NEAR(fit(run).validation_loss.value_or(0) / reached, 1, 0.01);
  run.extra["architecture"] = "lstm";
  EXPECT_ERROR(fit(run), "`architecture` is for a new model");
  run.extra.clear();
  run.input = saved("dry.wav", dry, SampleFormat::float32, 8000);
  run.data = saved("wet.wav", wet, SampleFormat::float32, 8000);
  EXPECT_ERROR(fit(run), "sample rate of 16000 Hz", "8000 Hz");
}

TEST_F(Capture, ApplyKeepsLengthRateChannelsAndDepth) {
  fit(options(dry, wet));
  const SavedModel model = SavedModel::load(scratch / "run");
  saved("in/a.flac", stack({dry, 0.1 * dry}), SampleFormat::int24);
  saved("in/more/b.wav", dry.slice(0, 0, 1001), SampleFormat::int16, 44100);
  apply(model, {.in = scratch / "in", .out = scratch / "out"});
  for (const std::string name : {"a.flac", "more/b.wav"}) {
    const ClipInfo before = ClipInfo::measure(scratch / ("in/" + name));
    const ClipInfo after = ClipInfo::measure(scratch / ("out/" + name));
    EXPECT_EQ(std::tie(after.samples, after.sample_rate, after.channels, after.format),
              std::tie(before.samples, before.sample_rate, before.channels, before.format));
  }
  std::vector<float> quiet = (0.1 * dry).to_vector();
  Effect(model).process(quiet.data(), quiet.data(), dry.numel());
  EXPECT_VALUES(load_audio(scratch / "out/a.flac").samples[1], tensor(quiet), 1e-6);
  EXPECT_ERROR(apply(model, {.in = scratch / "in", .out = scratch / "x", .sample = {.steps = 3}}),
               "is an effect");
}

}  // namespace
}  // namespace tapegrad::test
