#pragma once

#include <string>
#include <string_view>

#include "tapegrad/nn/audio/quantizer.h"
#include "tapegrad/nn/audio/token_format.h"
#include "tapegrad/nn/model.h"
#include "tapegrad/nn/models/frame_network.h"

namespace tapegrad::nn {

/// The defaults are a codec of 4 kbit/s for 16 kHz speech.
struct SpectralCodecConfig {
  static constexpr const char* class_name = "SpectralCodec";

  int64_t sample_rate = 16000;
  /// The length of a training example.
  int64_t segment_samples = 8192;
  /// Samples per frame of tokens. It must be even.
  int64_t hop_length = 256;
  int64_t width = 192;
  int64_t encoder_blocks = 2;
  int64_t blocks = 4;
  int64_t codebooks = 8;
  int64_t codebook_size = 256;

  /// What the codec task takes for data of this rate.
  static SpectralCodecConfig for_rate(int64_t sample_rate);
  /// An unknown key or a bad value is an error that names `source`.
  static SpectralCodecConfig from_json(std::string_view json,
                                       const std::string& source = "the config");
  /// The same, where absent keys keep this config's values, and the segment is rounded up to hops.
  SpectralCodecConfig with_json(std::string_view json,
                                const std::string& source = "the config") const;
  std::string to_json() const;

  int64_t hop() const { return hop_length; }
  TokenFormat tokens() const { return {sample_rate, hop_length, codebooks, codebook_size}; }
  /// The numbers in a frame before they are quantised.
  int64_t latent_channels() const;
  /// How many frames on either side can change a frame's tokens, or its decoded spectra.
  int64_t context_frames() const;

  bool operator==(const SpectralCodecConfig&) const = default;
};

/// Codes the loudness of Spectra with codebooks in a row, each of which takes what those before it
/// have left. The decoder gives all of the Spectra, which a Synthesiser makes into sound.
class SpectralCodec : public Component {
 public:
  struct Result {
    Spectra spectra;
    /// Draws the codes to what they stand for, and less hard the other way round.
    Tensor loss;
  };

  explicit SpectralCodec(const SpectralCodecConfig& config = {});

  /// For Spectra::of(waves, hop / 2). In training mode some samples get only the first few
  /// codebooks, so that lower rates work too. Call each codebook's revive() after each step.
  Result operator()(const Spectra& spectra, Random& random = default_random(),
                    Dtype precision = float32) const;

  /// Waves (N, 1, a multiple of the hop) to int64 (N, codebooks, samples / hop).
  Tensor encode(const Tensor& wave) const;
  /// The tokens may come from only the first codebooks.
  Spectra decode(const Tensor& tokens) const;

  const SpectralCodecConfig& config() const { return config_; }
  const ModuleList<Codebook>& codebooks() const { return codebooks_; }

 private:
  Tensor latents(const Spectra& spectra, Dtype precision) const;
  /// From the sum of each sample's codes, and the number of its last codebook.
  Spectra decoded(const Tensor& codes, const Tensor& last, Dtype precision) const;

  SpectralCodecConfig config_;
  FrameNetwork& encoder_;
  ModuleList<Codebook>& codebooks_;
  Embedding& rates_;
  SpectraNetwork& decoder_;
};

}  // namespace tapegrad::nn
