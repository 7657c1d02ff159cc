#include <gtest/gtest.h>

#include <cmath>

#include "nn/audio/streaming.h"
#include "nn/diffusion/config.h"
#include "support/errors.h"
#include "support/scratch.h"
#include "tapegrad/autograd/gradcheck.h"
#include "tapegrad/autograd/media.h"
#include "tapegrad/autograd/ops.h"
#include "tapegrad/nn/audio/audio_codec.h"
#include "tapegrad/nn/audio/vocoder.h"

namespace tapegrad::nn {
namespace {

CodecConfig tiny_codec(const std::vector<int64_t>& strides) {
  return {.segment_samples = 120,
          .channels = 2,
          .strides = strides,
          .latent_channels = 4,
          .codebooks = 2,
          .codebook_size = 8,
          .codebook_dim = 3,
          .stft_sizes = {16}};
}

DiffWaveConfig tiny_diffwave() {
  return {.segment_samples = 60,
          .n_fft = 16,
          .n_mels = 4,
          .upsample_strides = {3, 2},
          .residual_channels = 2,
          .residual_layers = 3,
          .dilation_cycle = 2};
}

Vocoder vocoder_of(const DiffWave& network) {
  return Vocoder({{{"task", "vocoder"},
                   {"model", network.config().to_json()},
                   {"scheduler", scheduler_json({})}},
                  network.state_dict()});
}

TEST(Codec, KeepsTheLengthWithOddStrides) {
  const Codec codec(tiny_codec({2, 3, 5}));
  Shape lengths;
  const auto pass = [&](const Sequential& layers, Tensor x) {
    for (size_t i = 0; i < layers.size(); ++i) {
      const int64_t before = x.size(2);
      x = layers[i](x);
      if (x.size(2) != before) lengths.push_back(x.size(2));
    }
    return x;
  };
  pass(codec.decoder, pass(codec.encoder, randn({1, 1, 120})));
  EXPECT_EQ(lengths, Shape({60, 20, 4, 20, 60, 120}));
  EXPECT_ERROR(codec(randn({1, 1, 121})), "Codec", "multiple of 30", "(1, 1, 121)");
}

TEST(AudioModels, HaveThePublishedSizes) {
  EXPECT_EQ(Codec().parameter_count(), 657'778);
  EXPECT_EQ(DiffWave().parameter_count(), 1'186'403);
  EXPECT_EQ(CodecConfig().tokens().bit_rate(), 4000);
}

TEST(AudioModels, HaveDefaultsForEveryRate) {
  for (const int rate : {8000, 11025, 16000, 22050, 24000, 32000, 44100, 48000}) {
    const DiffWaveConfig vocoder = DiffWaveConfig::for_rate(rate);
    EXPECT_EQ(vocoder.spectrogram(), LogMelOptions::for_rate(rate));
    EXPECT_EQ(DiffWaveConfig::from_json(vocoder.to_json()), vocoder);
    const CodecConfig codec = CodecConfig::for_rate(rate);
    EXPECT_EQ(CodecConfig::from_json(codec.to_json()), codec);
  }
}

TEST(AudioModels, RefuseBadConfigs) {
  EXPECT_ERROR(CodecConfig::from_json(R"({"stride": [2]})", "a.json"), "a.json", "stride");
  EXPECT_ERROR(CodecConfig::from_json(R"({"_class_name": "DiffWave"})"), "Codec", "DiffWave");
  EXPECT_ERROR(CodecConfig::from_json(R"({"strides": [3]})"), "segment_samples", "3");
  EXPECT_ERROR(Codec({.codebooks = 0}), "codebooks");
  EXPECT_ERROR(Codec({.channels = 8192, .strides = {8, 8, 8, 8}}), "Codec");
  EXPECT_ERROR(DiffWave({.upsample_strides = {}}), "upsample_strides");
  EXPECT_ERROR(DiffWave({.n_fft = 64}), "n_fft");
}

/// DiffWave as its paper has it, without the rearrangements that make ours fast.
Tensor plain_diffwave(const DiffWave& model, const Tensor& wave, const Tensor& t, Tensor mel) {
  const DiffWaveConfig& config = model.config();
  const StateDict state = model.state_dict();
  const auto weight = [&](const std::string& name) { return state.at(name + ".weight"); };
  const auto bias = [&](const std::string& name) { return state.at(name + ".bias"); };
  const auto dense = [&](const std::string& name, const Tensor& x) {
    return linear(x, weight(name), bias(name));
  };
  const auto conv = [&](const std::string& name, const Tensor& x, const ConvOptions& options = {}) {
    return conv1d(x, weight(name), bias(name), options);
  };
  const Tensor time = silu(dense("time.2", silu(dense("time.0", timestep_embedding(t, 128)))));
  for (int i = 0; const int64_t s : config.upsample_strides) {
    const std::string name = "upsample." + std::to_string(i++);
    const Tensor wide = conv_transpose2d(mel.unsqueeze(1), weight(name), bias(name),
                                         {.stride = {1, s}, .padding = {1, s / 2}});
    mel = leaky_relu(wide.select(1, 0).narrow(2, 0, mel.size(2) * s), 0.4);
  }
  Tensor x = relu(conv("conv_in", wave));
  Tensor skips = zeros_like(x);
  for (int i = 0; i < config.residual_layers; ++i) {
    const std::string name = "layers." + std::to_string(i);
    const int64_t d = int64_t{1} << (i % config.dilation_cycle);
    const Tensor shifted = x + dense(name + ".time", time).unsqueeze(2);
    const auto h =
        (conv(name + ".dilated", shifted, {.padding = d, .dilation = d}) + conv(name + ".mel", mel))
            .chunk(2, 1);
    const auto out = conv(name + ".out", sigmoid(h[0]) * tanh(h[1])).chunk(2, 1);
    x = (x + out[0]) / std::sqrt(2);
    skips += out[1];
  }
  return conv("conv_out", relu(conv("conv_skip", skips / std::sqrt(config.residual_layers))));
}

TEST(DiffWave, EqualsItsPlainFormWithOddStrides) {
  DiffWaveConfig config = tiny_diffwave();
  config.residual_channels = 16;
  config.residual_layers = 10;  // Enough for the residual stream to be rescaled.
  const DiffWave model(config);
  const Tensor wave = randn({2, 1, 30});
  const Tensor t = tensor({3, 800});
  const Tensor mel = randn({2, 4, 5});
  EXPECT_TRUE(allclose(model(wave, t, mel), plain_diffwave(model, wave, t, mel), {.atol = 1e-5}));
  EXPECT_ERROR(model(wave, t, mel.narrow(2, 0, 4)), "DiffWave", "(2, 1, 24)");
}

TEST(DiffWave, HasRightGradients) {
  manual_seed(3);
  DiffWave model(tiny_diffwave());
  model.to(float64);
  model.state_dict().at("conv_skip.bias").fill_(2);  // No ReLU hides the layers.
  const Tensor wave = randn({2, 1, 6}, {.dtype = float64}).requires_grad_();
  const Tensor mel = randn({2, 4, 1}, {.dtype = float64}).requires_grad_();
  std::vector<Tensor> inputs = {wave, mel};
  for (const auto& [name, parameter] : model.named_parameters()) {
    const bool is_varied = name.starts_with("layers.1") || name.starts_with("upsample.1");
    if (is_varied && parameter.numel() < 100) inputs.push_back(parameter);
  }
  EXPECT_EQ(gradcheck([&] { return model(wave, tensor({3, 800}), mel); }, inputs).message, "");
}

class LongClip : public testing::Test {
 protected:
  static constexpr int64_t samples = 36'000;

  std::string write(int rate, const Tensor& sound) const {
    const std::string path = scratch / "in.wav";
    save_audio(path, sound, rate);
    return path;
  }

  test::Scratch scratch;
};

TEST_F(LongClip, ResampledPiecesFitTogether) {
  for (const auto& [from, to] : {std::pair{44100, 8000}, {8000, 22050}, {48000, 16000}}) {
    const std::string path = write(from, 0.2 * randn({2, from / 2}));
    const ClipInfo clip = ClipInfo::measure(path);
    const Tensor whole = load_audio(path, {.sample_rate = to}).samples * clip.gain();
    ClipReader reader(path, clip, to);
    for (const int64_t first : std::vector<int64_t>{0, 1777, 1800, whole.size(1) - 100, 900}) {
      const Tensor piece(reader.read(first, 100));
      EXPECT_TRUE(allclose(piece, whole.narrow(1, first, 100), {.atol = 1e-4}))
          << from << " " << first;
    }
  }
}

TEST_F(LongClip, GoesThroughACodecAsIfInOnePiece) {
  manual_seed(1);
  Codec network(tiny_codec({2, 3}));
  network.eval();
  const AudioCodec codec(
      {{{"task", "codec"}, {"model", network.config().to_json()}}, network.state_dict()});
  const std::string in = write(8000, 0.1 * randn({samples}));
  const EncodedClip encoded = codec.encode(in);
  const Tensor whole = load_audio(in).samples.unsqueeze(0) * encoded.clip.gain();
  EXPECT_TRUE(equal(encoded.tokens, network.encode(whole)));

  codec.decode(encoded, scratch / "out.wav");
  const Tensor expected = network.decode(encoded.tokens)[0] / encoded.clip.gain();
  ASSERT_GT(amax(expected).item(), 1e-3);
  EXPECT_TRUE(allclose(load_audio(scratch / "out.wav").samples, expected, {.atol = 4e-5}));
}

TEST_F(LongClip, GoesThroughAVocoderAsIfInOnePiece) {
  const DiffWave network(tiny_diffwave());
  const Vocoder vocoder = vocoder_of(network);
  const Tensor mel = randn({1, 4, samples / 6});
  Random random(5);
  // It repeats after 512 frames.
  const Tensor noise = randn({512, 6}, random)
                           .expand({1 + (samples / 6 / 512), -1, -1})
                           .reshape({1, 1, -1})
                           .slice(2, 0, samples / 6 * 6);
  const std::vector<NoiseLevel> levels = {
      NoiseSchedule().levels()[999], NoiseSchedule().levels()[249], {}};
  const Tensor whole =
      solve([&](const Tensor& x, const Tensor& t) { return network(x, t, mel); },
            Objective::velocity, noise, levels, {.sampler = Sampler::ddim, .clip_sample = true});
  EXPECT_TRUE(allclose(vocoder.speak(mel, {.steps = 2, .matching = 0, .seed = 5}), whole[0],
                       {.atol = 1e-5}));
}

TEST_F(LongClip, KeepsItsSpectrogramThroughAVocoderAtTheSeamsToo) {
  manual_seed(1);
  DiffWaveConfig config = tiny_diffwave();
  config.n_fft = 24;
  const Vocoder vocoder = vocoder_of(DiffWave(config));
  const Tensor swell = 1.1 + sin(linspace(0, 200, samples));
  const Tensor mel = vocoder.log_mel()(0.1 * swell * randn({1, samples}));
  const auto errors = [&](int64_t matching) {
    const Tensor sound = vocoder.speak(mel, {.steps = 4, .matching = matching});
    return abs(vocoder.log_mel()(sound) - mel);
  };
  const Tensor matched = errors(8);
  const int64_t seam = blocks(mel.size(2), config.hop(), 0).at(1).first;
  // 0.025 is one decibel.
  EXPECT_LT(mean(matched).item(), 0.025);
  EXPECT_LT(mean(matched.narrow(2, seam - 2, 6)).item(), 0.025);
  EXPECT_GT(mean(errors(0)).item(), 0.1);
}

}  // namespace
}  // namespace tapegrad::nn
