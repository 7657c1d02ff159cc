#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "tapegrad/nn/audio/quantizer.h"
#include "tapegrad/nn/audio/token_format.h"
#include "tapegrad/nn/model.h"

namespace tapegrad::nn {

/// The defaults are a codec of 4 kbit/s for 8 kHz speech.
struct CodecConfig {
  static constexpr const char* class_name = "Codec";

  int64_t sample_rate = 8000;
  /// The length of a training example.
  int64_t segment_samples = 4096;
  /// Of the first level. Each stride doubles them.
  int64_t channels = 16;
  std::vector<int64_t> strides = {2, 4, 8};
  int64_t latent_channels = 64;
  int64_t codebooks = 4;
  int64_t codebook_size = 256;
  int64_t codebook_dim = 8;
  /// Of the spectral losses.
  std::vector<int64_t> stft_sizes = {512, 256, 64};

  /// What suits data of this rate.
  static CodecConfig for_rate(int64_t sample_rate);
  /// An unknown key or a bad value is an error that names `source`.
  static CodecConfig from_json(std::string_view json, const std::string& source = "the config");
  /// The same, where absent keys keep this config's values, and the segment is rounded up to hops.
  CodecConfig with_json(std::string_view json, const std::string& source = "the config") const;
  std::string to_json() const;

  /// Samples per frame of tokens.
  int64_t hop() const;
  TokenFormat tokens() const { return {sample_rate, hop(), codebooks, codebook_size}; }
  /// How many frames on either side can change a frame's tokens, or its decoded samples.
  int64_t context_frames() const;

  bool operator==(const CodecConfig&) const = default;
};

/// A convolutional codec after Kumar et al. 2023, without the discriminators. Waves are
/// (N, 1, samples), where the samples are a multiple of the hop.
class Codec : public Component {
 public:
  explicit Codec(const CodecConfig& config = {});

  /// The decoded wave, its tokens, and the quantisers' loss. Call quantizers.revive() after each
  /// optimiser step.
  Quantized operator()(const Tensor& wave, Random& random = default_random()) const;

  /// To int64 (N, codebooks, samples / hop), and back.
  Tensor encode(const Tensor& wave) const;
  Tensor decode(const Tensor& tokens) const;

  const CodecConfig& config() const { return config_; }

  Sequential& encoder;
  ResidualQuantizer& quantizers;
  Sequential& decoder;

 private:
  Quantized quantize(const Tensor& wave, Random& random) const;

  CodecConfig config_;
};

}  // namespace tapegrad::nn
