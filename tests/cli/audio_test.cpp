#include <gtest/gtest.h>

#include <algorithm>
#include <csignal>

#include "cli/program.h"
#include "core/check.h"
#include "io/file.h"
#include "io/folder.h"
#include "support/runs.h"
#include "tapegrad/autograd/files.h"
#include "tapegrad/autograd/media.h"
#include "tapegrad/autograd/ops.h"
#include "tapegrad/io/json.h"
#include "tapegrad/nn/audio/audio_codec.h"
#include "tapegrad/nn/audio/losses.h"

namespace tapegrad::test {
namespace {

/// Stereo hits in two classes, with silence and a clip of one sample among them.
class Audio : public testing::Test {
 protected:
  Audio() {
    manual_seed(0);
    for (int i = 0; i < 4; ++i) {
      const Tensor hit = 0.2 * randn({2, 300 + 50 * i}) * exp(linspace(0, -4, 300 + 50 * i));
      save_audio(scratch / text("hits/{}/{}.wav", i < 2 ? "kick" : "snare", i), hit, 8000);
    }
    save_audio(scratch / "hits/kick/silence.flac", zeros({200}), 8000);
    save_audio(scratch / "hits/snare/click.wav", ones({1}), 44100);
    scratch.write("audio.json", R"({"in_channels": 2, "out_channels": 2,
        "sample_size": [8, 12], "norm_num_groups": 2,
        "block_out_channels": [8, 8], "down_block_types": ["DownBlock2D", "DownBlock2D"],
        "up_block_types": ["UpBlock2D", "UpBlock2D"], "layers_per_block": 1})");
    scratch.write("vocoder.json", R"({"segment_samples": 128, "n_fft": 128, "n_mels": 8,
        "upsample_strides": [4, 8], "residual_channels": 4, "residual_layers": 2})");
    scratch.write("codec.json", R"({"segment_samples": 120, "channels": 2, "strides": [2, 3],
        "latent_channels": 4, "codebooks": 2, "codebook_size": 64, "stft_sizes": [32, 16]})");
    scratch.write("spectral_vocoder.json", R"({"_class_name": "SpectralVocoder", "width": 8,
        "blocks": 1, "segment_samples": 128, "n_fft": 128, "hop_length": 32, "n_mels": 8})");
    scratch.write("spectral_codec.json", R"({"_class_name": "SpectralCodec", "width": 8,
        "blocks": 1, "encoder_blocks": 0, "segment_samples": 128, "hop_length": 16,
        "codebooks": 2, "codebook_size": 64})");
  }

  /// `kind` names a model file, and ends in its task.
  Arguments train(const std::string& kind, const std::string& name, int steps = 2) const {
    const std::string task = kind.substr(kind.find('_') + 1);
    Arguments arguments = {"train",          task,
                           "--data",         scratch / "hits",
                           "--out",          scratch / name,
                           "--model",        scratch / (kind + ".json"),
                           "--steps",        std::to_string(steps),
                           "--batch-size",   "4",
                           "--log-every",    "1",
                           "--sample-every", "0"};
    return task == "audio" ? arguments + Arguments{"--conditional", "--seconds", "0.045"}
                           : arguments;
  }

  Arguments pass(const std::string& command, const std::string& in, const std::string& out) const {
    return {command, scratch / "run", "--in", scratch / in, "--out", scratch / out};
  }

  Arguments sample(const std::string& out) const {
    return {"sample", scratch / "run", "--out", scratch / out, "--count", "2", "--steps", "2"};
  }

  Tensor heard(const std::string& name) const { return load_audio(scratch / name).samples; }

  Scratch scratch;
};

class EachAudioTask : public Audio, public testing::WithParamInterface<std::string> {};

TEST_P(EachAudioTask, TrainsValidatesAndShowsSamples) {
  save_audio(scratch / "unseen/kick/0.wav", 0.2 * randn({2, 300}), 8000);
  Arguments arguments = train(GetParam(), "run") + Arguments{"--validate", scratch / "unseen"};
  *(std::ranges::find(arguments, "--sample-every") + 1) = "2";
  ASSERT_TRUE(run(arguments).is(0, {"6 clips", "resampling 1 clip to 8000 Hz"}));
  const Outcome outcome = run({"evaluate", scratch / "run", "--data", scratch / "unseen"});
  ASSERT_TRUE(outcome.is(0));
  EXPECT_DOUBLE_EQ(io::Json::parse(outcome.out, "the line").get<double>("loss"),
                   logged(scratch / "run", "validation_loss").back());
  const std::string stem = scratch / "run/samples/000002";
  EXPECT_EQ(load_audio(stem + "-0.wav").sample_rate, 8000);
  EXPECT_GT(amax(load_image(stem + ".png")).item(), 0);
}

TEST_P(EachAudioTask, ValidatesOnTheHeldOutSplitButNotOnACopyOfTheData) {
  save_audio(scratch / "split/train/kick/a.wav", 0.2 * randn({2, 300}), 8000);
  save_audio(scratch / "split/test/kick/b.wav", 0.2 * randn({2, 300}), 8000);
  const Arguments split = {"--data", scratch / "split", "--validate", scratch / "split"};
  EXPECT_TRUE(run(train(GetParam(), "run") + split).is(0, {"validation: taking test/"}));
  save_audio(scratch / "split/test/kick/c.flac", heard("split/train/kick/a.wav"), 8000);
  EXPECT_TRUE(run(train(GetParam(), "other") + split).is(1, {"1 of the 2", "c.flac is", "a.wav"}));
}

TEST_P(EachAudioTask, KillsChangeNothing) {
  // The codec revives codes from step 20 on, by what it has noted before each of these kills.
  const Arguments flags = {"--resume", "--save-every", "3", "--accumulate", "2"};
  ASSERT_TRUE(run(train(GetParam(), "whole", 30) + flags).is(0));
  for (const int line : {3, 10, 21}) {
    Program program(train(GetParam(), "run", 30) + flags);
    wait_for_lines(scratch / "run", line);
    program.send(SIGKILL);
    EXPECT_LE(program.wait().status, 0);
  }
  ASSERT_TRUE(run(train(GetParam(), "run", 30) + flags).is(0));
  EXPECT_TRUE(same_run(scratch / "whole", scratch / "run"));
}

INSTANTIATE_TEST_SUITE_P(, EachAudioTask,
                         testing::Values("audio", "vocoder", "codec", "spectral_vocoder",
                                         "spectral_codec"),
                         [](const auto& task) { return task.param; });

TEST_F(Audio, SamplesClipsPicturesAndVariations) {
  ASSERT_TRUE(run(train("audio", "run")).is(0));
  ASSERT_TRUE(run(sample("clips")).is(0));
  EXPECT_EQ(heard("clips/snare_1.wav").shape(), Shape({2, 360}));
  EXPECT_TRUE(run(sample("grid.png")).is(0));

  // With no strength, a variation of silence is silence.
  const Arguments from = {"--from", scratch / "hits/kick/silence.flac", "--strength", "0"};
  ASSERT_TRUE(run(sample("same.npy") + from).is(0));
  EXPECT_TRUE(allclose(load_tensor(scratch / "same.npy"), full({2, 2, 8, 12}, -1)));
}

TEST_F(Audio, SpeaksThroughAVocoderThatFits) {
  ASSERT_TRUE(run(train("audio", "run")).is(0));
  ASSERT_TRUE(run(train("vocoder", "fits")).is(0));
  ASSERT_TRUE(run(train("vocoder", "other") + Arguments{"--sample-rate", "16000"}).is(0));
  ASSERT_TRUE(run(sample("plain")).is(0));
  ASSERT_TRUE(run(sample("spoken") + Arguments{"--vocoder", scratch / "fits"}).is(0));
  EXPECT_FALSE(allclose(heard("spoken/kick_0.wav"), heard("plain/kick_0.wav")));
  EXPECT_TRUE(run(sample("x") + Arguments{"--vocoder", scratch / "other"})
                  .is(1, {"sample rate is 8000 in the model and 16000 in the vocoder"}));
  EXPECT_TRUE(run(sample("x") + Arguments{"--vocoder", scratch / "run"}).is(1, {"not of vocoder"}));
  EXPECT_TRUE(run(pass("reconstruct", "hits", "x")).is(1, {"a vocoder or a codec"}));
}

TEST_F(Audio, ReconstructKeepsNamesRatesLengthsAndLevels) {
  const Tensor loud = heard("hits/kick/0.wav");
  save_audio(scratch / "levels/loud.wav", loud, 22050);
  save_audio(scratch / "levels/quiet.wav", loud / 4, 22050);
  for (const std::string task : {"vocoder", "codec", "spectral_vocoder", "spectral_codec"}) {
    ASSERT_TRUE(run(train(task, task)).is(0));
    for (const std::string folder : {"hits", "levels"}) {
      ASSERT_TRUE(run({"reconstruct", scratch / task, "--in", scratch / folder, "--out",
                       scratch / "out", "--overwrite"})
                      .is(0));
    }
    EXPECT_TRUE(equal(heard("out/kick/silence.flac"), zeros({1, 200})));
    EXPECT_EQ(heard("out/snare/click.wav").shape(), Shape({1, 1}));
    EXPECT_EQ(heard("out/loud.wav").shape(), loud.shape());
    EXPECT_EQ(load_audio(scratch / "out/loud.wav").sample_rate, 22050);
    EXPECT_NEAR((norm(heard("out/loud.wav")) / norm(heard("out/quiet.wav"))).item(), 4, 0.1);
    EXPECT_TRUE(
        run({"reconstruct", scratch / task, "--in", scratch / "hits", "--out", scratch / "hits/."})
            .is(1, {"is the input"}));
  }
}

TEST_F(Audio, DecodeOfEncodeEqualsReconstruct) {
  ASSERT_TRUE(run(train("codec", "run")).is(0));
  EXPECT_GT(logged(scratch / "run", "codes_in_use").back(), 0);
  ASSERT_TRUE(run(pass("encode", "hits/kick/0.wav", "tokens.h5")).is(0));
  EXPECT_EQ(load(scratch / "tokens.h5").at("tokens").shape(), Shape({2, 50}));
  ASSERT_TRUE(run(pass("decode", "tokens.h5", "decoded.wav")).is(0));
  ASSERT_TRUE(run(pass("reconstruct", "hits/kick/0.wav", "direct.wav")).is(0));
  EXPECT_EQ(io::read_file(scratch / "decoded.wav"), io::read_file(scratch / "direct.wav"));

  EncodedClip encoded = EncodedClip::load(scratch / "tokens.h5");
  encoded.tokens.fill_(64);
  encoded.save(scratch / "tokens.h5");
  EXPECT_TRUE(run(pass("decode", "tokens.h5", "bad.wav")).is(1, {"0 to 63", "64"}));
  EXPECT_TRUE(run(pass("decode", "run/checkpoint.h5", "bad.wav")).is(1, {"tokens"}));
  EXPECT_FALSE(io::exists(scratch / "bad.wav"));
  EXPECT_TRUE(run(pass("encode", "hits/kick/0.wav", "run/checkpoint.h5")).is(1, {"is the input"}));
}

TEST_F(Audio, OneCodecServesEachBitRateUpToItsOwn) {
  // A codebook takes 6 bits for each 16 samples, or 3,000 a second.
  ASSERT_TRUE(run(train("spectral_codec", "run") + Arguments{"--bit-rate", "10000"})
                  .is(0, {"9000 bits a second", "3 codebooks"}));
  ASSERT_TRUE(
      run(train("spectral_codec", "run", 3) + Arguments{"--bit-rate", "10000", "--resume"}).is(0));
  save_audio(scratch / "second.wav", 0.2 * randn({8000}), 8000);
  const auto at = [](const char* rate) { return Arguments{"--bit-rate", rate, "--overwrite"}; };
  for (const auto& [rate, bits] : {std::pair{"3000", 3000}, {"8999", 6000}, {"10000", 9000}}) {
    ASSERT_TRUE(run(pass("encode", "second.wav", "a.tokens") + at(rate)).is(0));
    EXPECT_EQ(io::read_file(scratch / "a.tokens").size(), 41 + (bits / 8));
    ASSERT_TRUE(run(pass("decode", "a.tokens", "a.wav") + Arguments{"--overwrite"}).is(0));
    ASSERT_TRUE(run(pass("reconstruct", "second.wav", "b.wav") + at(rate)).is(0));
    EXPECT_EQ(io::read_file(scratch / "a.wav"), io::read_file(scratch / "b.wav"));
  }
  const Arguments encode = pass("encode", "second.wav", "b.tokens");
  EXPECT_TRUE(run(encode + at("12000")).is(1, {"--bit-rate", "trained for at most 9000"}));
  EXPECT_TRUE(run(encode + at("2000")).is(1, {"--bit-rate", "at least 3000"}));
  EXPECT_TRUE(run(pass("encode", "second.wav", "c.wav")).is(1, {"tokens are no clip"}));
  EXPECT_TRUE(
      run(train("spectral_codec", "other") + Arguments{"--init", scratch / "run"} + at("3000"))
          .is(1, {"--bit-rate cannot change from the 9000"}));
  EXPECT_NE(run({"inspect", scratch / "a.tokens"}).out.find("1.000 s at 8000 Hz"),
            std::string::npos);
  scratch.write("cut.tokens", io::read_file(scratch / "a.tokens").substr(0, 500));
  EXPECT_TRUE(run(pass("decode", "cut.tokens", "c.wav")).is(1, {"cut.tokens", "cut short"}));
  EXPECT_FALSE(io::exists(scratch / "b.tokens") || io::exists(scratch / "c.wav"));
}

TEST_F(Audio, VariationsOfAHitTakeNoClassUnlessTheyAreGivenOne) {
  scratch.write("audio.json", R"({"sample_size": [32, 8], "block_out_channels": [8],
                                  "mid_block_type": null})");
  ASSERT_TRUE(run(train("audio", "run") + Arguments{"--one-shots", "yes"}).is(0, {"one-shots"}));
  const Arguments from = {"--from", scratch / "hits/kick/0.wav"};
  ASSERT_TRUE(run(sample("clips") + from).is(0));
  ASSERT_TRUE(run(sample("clips") + from + Arguments{"--class", "kick"}).is(0));
  EXPECT_EQ(heard("clips/1.wav").size(0), 2);
  EXPECT_TRUE(io::exists(scratch / "clips/kick_3.wav"));
  EXPECT_TRUE(run(sample("clips") + Arguments{"--from", scratch / "hits/kick/silence.flac"})
                  .is(1, {"silence.flac: is silent"}));
}

TEST_F(Audio, TokensDecodeOnlyWithTheWeightsThatMadeThem) {
  ASSERT_TRUE(run(train("codec", "run")).is(0));
  ASSERT_TRUE(run(pass("encode", "hits/kick/0.wav", "tokens.h5")).is(0));
  ASSERT_TRUE(run({"export", scratch / "run", "--out", scratch / "kept.safetensors"}).is(0));
  ASSERT_TRUE(run(train("codec", "run", 3) + Arguments{"--resume"}).is(0));
  EXPECT_TRUE(run(pass("decode", "tokens.h5", "a.wav")).is(1, {"are from the codec"}));
  EXPECT_TRUE(run({"decode", scratch / "kept.safetensors", "--in", scratch / "tokens.h5", "--out",
                   scratch / "a.wav"})
                  .is(0));
}

TEST_F(Audio, AnAdaptedCodecAndItsExportShareTheirTokens) {
  ASSERT_TRUE(run(train("spectral_codec", "base")).is(0));
  const Arguments adapt = {"--init", scratch / "base", "--lora", "2"};
  ASSERT_TRUE(run(train("spectral_codec", "run") + adapt).is(0));
  ASSERT_TRUE(run({"export", scratch / "run", "--out", scratch / "kept.safetensors"}).is(0));
  EXPECT_EQ(AudioCodec::load(scratch / "kept.safetensors").id(),
            AudioCodec::load(scratch / "run").id());
}

TEST_F(Audio, ARecordingKeepsItsDepthAndHeadroom) {
  ASSERT_TRUE(run(train("codec", "run")).is(0));
  save_audio(scratch / "deep.wav", heard("hits/kick/0.wav"), 8000, SampleFormat::int24);
  ASSERT_TRUE(run(pass("encode", "deep.wav", "deep.h5")).is(0));
  ASSERT_TRUE(run(pass("decode", "deep.h5", "deep.flac")).is(0));
  EXPECT_EQ(ClipInfo::measure(scratch / "deep.flac").format, SampleFormat::int24);

  save_audio(scratch / "loud.wav", 1000 * heard("deep.wav"), 8000, SampleFormat::float32);
  ASSERT_TRUE(run(pass("reconstruct", "loud.wav", "out.wav")).is(0));
  EXPECT_GT(amax(abs(heard("out.wav"))).item(), 1);
  EXPECT_TRUE(allclose(heard("out.wav") / 1000, heard("deep.flac"), {.atol = 1e-5}));
  EXPECT_TRUE(run(pass("reconstruct", "loud.wav", "out.flac")).is(1, {"write a .wav"}));
}

TEST_F(Audio, NoCommandReplacesAFileUnasked) {
  ASSERT_TRUE(run(train("codec", "run")).is(0));
  for (const Arguments& command :
       {pass("encode", "hits/kick/0.wav", "a.h5"), pass("decode", "a.h5", "a.wav"),
        pass("reconstruct", "hits", "out"), pass("reconstruct", "a.wav", "b.wav"),
        Arguments{"inspect", scratch / "a.wav", "--out", scratch / "a.npy"},
        Arguments{"export", scratch / "run", "--out", scratch / "a.safetensors"}}) {
    EXPECT_TRUE(run(command).is(0));
    EXPECT_TRUE(run(command).is(1, {"exists already", "--overwrite"}));
    EXPECT_TRUE(run(command + Arguments{"--overwrite"}).is(0));
  }
  EXPECT_TRUE(run(pass("reconstruct", "hits", "hits/out")).is(1, {"lies in the input"}));

  // A format that cannot be written becomes a WAV.
  scratch.write("both/a.caf", io::read_file(scratch / "a.wav"));
  scratch.write("both/a.caf.wav", io::read_file(scratch / "a.wav"));
  EXPECT_TRUE(run(pass("reconstruct", "both", "new")).is(1, {"would both be written"}));
  EXPECT_FALSE(io::exists(scratch / "new"));
}

TEST_F(Audio, ACodecIsEvaluatedOnWholeClips) {
  ASSERT_TRUE(run(train("codec", "run")).is(0));
  const std::string clip = scratch / "hits/kick/0.wav";
  const AudioCodec codec = AudioCodec::load(scratch / "run");
  const auto& network = dynamic_cast<const nn::Codec&>(codec.network());
  const Tensor source = load_audio(clip).samples.unsqueeze(1) * ClipInfo::measure(clip).gain();
  const io::Json line =
      io::Json::parse(run({"evaluate", scratch / "run", "--data", clip}).out, "the line");
  EXPECT_NEAR(line.get<double>("spectral_error"),
              nn::stft_loss(network(source).output, source, {32, 16}).item(), 1e-4);
  EXPECT_DOUBLE_EQ(line.get<double>("bit_rate"), 8000.0 * 2 * 6 / 6);
}

TEST_F(Audio, RefusesFlagsThatDoNotApply) {
  EXPECT_TRUE(run(train("codec", "a") + Arguments{"--conditional"}).is(1, {"--conditional"}));
  EXPECT_TRUE(run(train("codec", "a") + Arguments{"--objective", "flow"}).is(1, {"--objective"}));
  EXPECT_TRUE(run(train("vocoder", "a") + Arguments{"--size", "8x8"}).is(1, {"--size"}));
  EXPECT_TRUE(run(train("audio", "a") + Arguments{"--flip"}).is(1, {"--flip"}));
}

}  // namespace
}  // namespace tapegrad::test
