#pragma once

#include <functional>
#include <memory>
#include <string>

#include "tapegrad/core/held.h"
#include "tapegrad/nn/diffusion/sampler.h"
#include "tapegrad/nn/models/diffwave.h"
#include "tapegrad/nn/models/spectral_vocoder.h"
#include "tapegrad/nn/saved_model.h"

namespace tapegrad {

struct VocodeOptions {
  /// Of a DiffWave's denoising.
  int64_t steps = 20;
  /// Rounds of LogMel::match on the sound, or on each of a DiffWave's guesses at it. With none, the
  /// network is alone.
  int64_t matching = 2;
  /// Of a DiffWave's noise.
  uint64_t seed = 0;
  /// Called after each block of sound. If it returns false, Cancelled is thrown.
  Progress progress = {};
};

/// A trained SpectralVocoder or DiffWave, which turns spectrograms of any length into sound. It
/// never changes, so many threads may use it at once.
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

  /// Writes a graph that does to each of a batch what `speak` does to one channel.
  void save_onnx(const std::string& path, const VocodeOptions& options = {}) const;

  const nn::LogMel& log_mel() const { return *log_mel_; }
  const nn::Component& network() const { return *network_; }

 private:
  /// Gives frames [first, first + count) of a spectrogram.
  using Source = std::function<Tensor(int64_t first, int64_t count)>;
  using Sink = std::function<void(const Tensor& sound)>;

  void stream(int64_t frames, const Source& source, const Sink& sink, double ceiling,
              const VocodeOptions& options) const;

  Held<std::shared_ptr<const nn::Component>> network_;
  Held<std::shared_ptr<const nn::LogMel>> log_mel_;
  NoiseSchedule schedule_;
  Device device_;
};

}  // namespace tapegrad
