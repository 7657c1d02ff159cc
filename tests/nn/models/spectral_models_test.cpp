#include <gtest/gtest.h>

#include "nn/audio/streaming.h"
#include "support/errors.h"
#include "support/scratch.h"
#include "support/sounds.h"
#include "support/values.h"
#include "tapegrad/autograd/gradcheck.h"
#include "tapegrad/autograd/media.h"
#include "tapegrad/nn/audio/audio_codec.h"
#include "tapegrad/nn/audio/vocoder.h"

namespace tapegrad::nn {
namespace {

using test::spectral_miss;
using test::voice;

constexpr SpectralVocoderConfig tiny_vocoder = {8000, 256, 128, 32, 16, 8, 2};
constexpr SpectralCodecConfig tiny_coder = {8000, 256, 32, 8, 1, 2, 3, 16};
/// Three blocks.
constexpr int64_t long_clip = 32 * 2200;

/// A new network's blocks and last layer are zeros, which would hide what they reach.
template <class Network>
SavedModel stirred(Network& network, const char* task) {
  manual_seed(1);
  for (const Tensor& each : network.parameters()) each.add_(0.03 * randn(each.shape()));
  network.eval();
  return {{{"task", task}, {"model", network.config().to_json()}}, network.state_dict()};
}

TEST(SpectralModels, HaveDefaultsForEveryRateAndRefuseBadConfigs) {
  for (const int rate : {8000, 11025, 16000, 22050, 24000, 32000, 44100, 48000, 96000}) {
    const auto vocoder = SpectralVocoderConfig::for_rate(rate);
    EXPECT_EQ(vocoder.spectrogram(), LogMelOptions::for_rate(rate));
    EXPECT_EQ(SpectralVocoderConfig::from_json(vocoder.to_json()), vocoder);
    const auto codec = SpectralCodecConfig::for_rate(rate);
    EXPECT_EQ(SpectralCodecConfig::from_json(codec.to_json()), codec);
  }
  EXPECT_EQ(SpectralCodecConfig::for_rate(16000).tokens().bit_rate(), 4000);
  EXPECT_ERROR(SpectralCodec({.segment_samples = 30, .hop_length = 3}), "must be even");
  EXPECT_ERROR(SpectralVocoder({.n_fft = 256}), "n_fft");
  EXPECT_ERROR(SpectralVocoderConfig::from_json(R"({"layers": 2})", "a.json"), "a.json", "layers");
  EXPECT_ERROR(SpectralVocoder{tiny_vocoder}(zeros({1, 8, 5})), "(N, 16, frames)", "(1, 8, 5)");
  EXPECT_ERROR(SpectralCodec(tiny_coder).encode(zeros({1, 1, 33})), "multiple of 32");
}

TEST(SpectralVocoder, StartsFromTheLevelsThatTheBandsSuggest) {
  manual_seed(1);
  const SpectralVocoder network;
  const Tensor noise = 0.1 * randn({1, 8192});
  const Tensor levels = network(LogMel(network.config().spectrogram())(noise)).levels;
  EXPECT_NEAR(mean(levels - Spectra::of(noise, 128).levels).item(), 0, 0.4);
}

TEST(SpectralVocoder, HasRightGradients) {
  SpectralVocoder network({8000, 8, 8, 2, 2, 3, 1});
  stirred(network, "vocoder");
  network.to(float64);
  const Tensor mel = randn({1, 2, 4}, {.dtype = float64}).requires_grad_();
  const Spectra real = Spectra::of(randn({1, 8}, mel.options()), 1);
  std::vector<Tensor> inputs = network.parameters();
  inputs.push_back(mel);
  const auto loss = [&] {
    Spectra made = network(mel);
    // Their target is a constant that the turns move.
    made.doubts = {};
    return loudness_loss(made, real) + phase_loss(made, real);
  };
  EXPECT_EQ(gradcheck(loss, inputs).message, "");
}

TEST(SpectralVocoder, SpeaksALongClipAsIfInOnePiece) {
  SpectralVocoder network(tiny_vocoder);
  const Vocoder vocoder(stirred(network, "vocoder"));
  const Tensor mel = vocoder.log_mel()(voice(long_clip).unsqueeze(0));
  const Tensor whole = vocoder.log_mel().match(Synthesiser()(network(mel)), mel, 2);
  const Tensor sound = vocoder.speak(mel);
  for (const int64_t seam : {32768, 65536}) {
    EXPECT_LT(spectral_miss(sound.narrow(1, seam - 256, 512), whole.narrow(1, seam - 256, 512), 64),
              0.02);
  }
}

TEST(SpectralCodec, CodesALongClipAsIfInOnePiece) {
  const test::Scratch scratch;
  SpectralCodec network(tiny_coder);
  const AudioCodec codec(stirred(network, "codec"));
  save_audio(scratch / "in.wav", voice(long_clip) * sin(linspace(0, 90, long_clip)), 8000,
             SampleFormat::float32);
  const EncodedClip encoded = codec.encode(scratch / "in.wav");
  const Tensor heard = load_audio(scratch / "in.wav").samples * encoded.clip.gain();
  // A tie between two codes may fall either way.
  EXPECT_LT(mean((encoded.tokens != network.encode(heard.unsqueeze(0))).to(float32)).item(), 1e-3);

  codec.decode(encoded, scratch / "out.wav");
  const Tensor sound = load_audio(scratch / "out.wav").samples * encoded.clip.gain();
  const Tensor whole = Synthesiser()(network.decode(encoded.tokens));
  for (const int64_t seam : {32768, 65536}) {
    EXPECT_LT(spectral_miss(sound.narrow(1, seam - 256, 512), whole.narrow(1, seam - 256, 512), 64),
              0.02);
  }
}

TEST(SpectralCodec, DecodesItsTokensToWhatItWasTrainedOn) {
  SpectralCodec network(tiny_coder);
  stirred(network, "codec");
  const Tensor sound = voice(512).view({2, 256});
  const Tensor tokens = network.encode(sound.unsqueeze(1));
  ASSERT_EQ(tokens.shape(), Shape({2, 3, 8}));
  EXPECT_VALUES(network.decode(tokens).levels, network(Spectra::of(sound, 16)).spectra.levels,
                1e-4);
  EXPECT_ERROR(network.decode(zeros({1, 4, 8}, test::integers)), "1 to 3", "(1, 4, 8)");
}

}  // namespace
}  // namespace tapegrad::nn
