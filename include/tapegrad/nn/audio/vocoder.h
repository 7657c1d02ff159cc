#pragma once

#include <functional>
#include <memory>
#include <string>

#include "tapegrad/core/held.h"
#include "tapegrad/nn/diffusion/sampler.h"
#include "tapegrad/nn/models/diffwave.h"
#include "tapegrad/nn/saved_model.h"

namespace tapegrad {

struct VocodeOptions {
  /// Of denoising.
  int64_t steps = 20;
  /// Rounds of LogMel::match on each step's guess at the sound. With none, the network is alone.
  int64_t matching = 2;
  uint64_t seed = 0;
  /// Called after each block of sound. If it returns false, Cancelled is thrown.
  Progress progress = {};
};

/// A trained DiffWave, which turns spectrograms of any length into sound. It never changes, so many
/// threads may use it at once.
class Vocoder {
 public:
  /// Reads a run, its checkpoint or its export.
  static Vocoder load(const std::string& path, Device device = cpu);
  explicit Vocoder(const SavedModel& saved, Device device = cpu);

  /// (channels, n_mels, frames), as log_mel() makes it, to (channels, frames * hop) on the CPU.
  Tensor speak(const Tensor& spectrogram, const VocodeOptions& options = {}) const;

  /// Takes a file to its spectrogram and back, keeping its rate, channels, length and level.
  void reconstruct(const std::string& in, const std::string& out,
                   const VocodeOptions& options = {}) const;

  const nn::LogMel& log_mel() const { return *log_mel_; }
  const nn::DiffWave& network() const { return *network_; }

 private:
  /// Gives frames [first, first + count) of a spectrogram.
  using Source = std::function<Tensor(int64_t first, int64_t count)>;
  using Sink = std::function<void(const Tensor& sound)>;

  void stream(int64_t frames, const Source& source, const Sink& sink,
              const VocodeOptions& options) const;
  Tensor denoise_block(const Tensor& spectrogram, int64_t first,
                       const VocodeOptions& options) const;

  Held<std::shared_ptr<const nn::DiffWave>> network_;
  Held<std::shared_ptr<const nn::LogMel>> log_mel_;
  NoiseSchedule schedule_;
  Device device_;
};

}  // namespace tapegrad
