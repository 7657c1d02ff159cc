#pragma once

#include <string>
#include <string_view>

#include "tapegrad/nn/audio/spectrogram.h"
#include "tapegrad/nn/model.h"
#include "tapegrad/nn/models/frame_network.h"

namespace tapegrad::nn {

struct SpectralVocoderConfig {
  static constexpr const char* class_name = "SpectralVocoder";

  int64_t sample_rate = 16000;
  /// The length of a training example.
  int64_t segment_samples = 8192;
  int64_t n_fft = 1024;
  /// It must be even.
  int64_t hop_length = 256;
  int64_t n_mels = 64;
  int64_t width = 192;
  int64_t blocks = 4;

  /// What the vocoder task takes for data of this rate.
  static SpectralVocoderConfig for_rate(int64_t sample_rate);
  /// An unknown key or a bad value is an error that names `source`.
  static SpectralVocoderConfig from_json(std::string_view json,
                                         const std::string& source = "the config");
  /// The same, where absent keys keep this config's values, and the segment is rounded up to hops.
  SpectralVocoderConfig with_json(std::string_view json,
                                  const std::string& source = "the config") const;
  std::string to_json() const;

  int64_t hop() const { return hop_length; }
  /// The spectrogram that the model reads.
  LogMelOptions spectrogram() const { return {sample_rate, n_fft, hop_length, n_mels}; }
  /// How many frames on either side can change a frame's spectra.
  int64_t context_frames() const { return 1 + (3 * blocks); }

  bool operator==(const SpectralVocoderConfig&) const = default;
};

/// From log-mel spectrograms to Spectra, which a Synthesiser makes into sound. The levels are a
/// correction to the smooth ones that the bands suggest.
class SpectralVocoder : public Component {
 public:
  explicit SpectralVocoder(const SpectralVocoderConfig& config = {});

  /// The spectrogram is (N, n_mels, frames), and its dtype is that of all activations.
  Spectra operator()(const Tensor& log_mel) const;

  const SpectralVocoderConfig& config() const { return config_; }

 private:
  SpectralVocoderConfig config_;
  SpectraNetwork& network_;
  /// From the bands to the smooth levels, as a linear layer's weight and bias.
  Tensor& spread_;
  Tensor& offsets_;
};

}  // namespace tapegrad::nn
