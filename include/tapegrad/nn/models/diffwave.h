#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "tapegrad/nn/audio/spectrogram.h"
#include "tapegrad/nn/containers.h"
#include "tapegrad/nn/conv.h"
#include "tapegrad/nn/diffusion/network.h"
#include "tapegrad/nn/linear.h"

namespace tapegrad::nn {

struct DiffWaveConfig {
  static constexpr const char* class_name = "DiffWave";

  int64_t sample_rate = 8000;
  /// The length of a training example.
  int64_t segment_samples = 4096;
  int64_t n_fft = 256;
  int64_t n_mels = 40;
  /// Their product is the spectrogram's hop.
  std::vector<int64_t> upsample_strides = {8, 8};
  int64_t residual_channels = 64;
  int64_t residual_layers = 12;
  /// Layer i has the dilation 2^(i mod dilation_cycle).
  int64_t dilation_cycle = 6;

  /// What suits data of this rate.
  static DiffWaveConfig for_rate(int64_t sample_rate);
  /// An unknown key or a bad value is an error that names `source`.
  static DiffWaveConfig from_json(std::string_view json, const std::string& source = "the config");
  /// The same, where absent keys keep this config's values, and the segment is rounded up to hops.
  DiffWaveConfig with_json(std::string_view json, const std::string& source = "the config") const;
  std::string to_json() const;

  int64_t hop() const;
  /// The spectrogram that the model reads.
  LogMelOptions spectrogram() const { return {sample_rate, n_fft, hop(), n_mels}; }
  /// How many frames on either side can change a sample of one forward.
  int64_t context_frames() const;

  bool operator==(const DiffWaveConfig&) const = default;
};

/// A denoiser of waves, conditioned on their spectrograms (Kong et al. 2021).
class DiffWave : public DenoisingNetwork {
 public:
  explicit DiffWave(const DiffWaveConfig& config = {});

  /// The wave is (N, 1, frames * hop), and its dtype is that of all activations. The timesteps are
  /// (N), and the spectrogram (N, n_mels, frames).
  Tensor operator()(const Tensor& wave, const Tensor& timesteps, const Tensor& mel) const;
  Tensor predict(const Tensor& noisy, const Tensor& timesteps,
                 const NamedTensors& conditions) const override {
    return (*this)(noisy, timesteps, conditions["mel"]);
  }

  const DiffWaveConfig& config() const { return config_; }

 private:
  struct ResidualLayer;

  Tensor upsample(Tensor mel) const;

  DiffWaveConfig config_;
  Sequential& time_;
  ModuleList<ConvTranspose2d>& upsample_;
  Conv1d& conv_in_;
  ModuleList<ResidualLayer>& layers_;
  Conv1d& conv_skip_;
  Conv1d& conv_out_;
  /// (n_mels * n_mels, 3): which tap of an upsampling kernel joins two bands.
  Tensor& taps_;
};

}  // namespace tapegrad::nn
