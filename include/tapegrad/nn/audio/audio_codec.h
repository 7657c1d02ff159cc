#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <string>

#include "tapegrad/core/held.h"
#include "tapegrad/nn/audio/clip_info.h"
#include "tapegrad/nn/models/codec.h"
#include "tapegrad/nn/models/spectral_codec.h"
#include "tapegrad/nn/saved_model.h"

namespace tapegrad {

/// A clip as a codec's tokens.
struct EncodedClip {
  /// int64 (channels, codebooks, frames), on the CPU.
  Tensor tokens = {};
  ClipInfo clip = {};
  /// The AudioCodec::id() of their maker, which alone decodes them. If empty, any codec tries.
  std::string codec = {};

  /// As packed bits if the name ends in .tokens, and else as HDF5.
  void save(const std::string& path) const;
  /// Either kind, whatever its name.
  static EncodedClip load(const std::string& path);
};

struct EncodeOptions {
  /// Bits per second of each channel, at most. By default, the most that the codec has learnt.
  std::optional<int64_t> bit_rate = {};
};

/// A trained SpectralCodec or Codec, for files of any length, rate and level. Each channel is coded
/// on its own. It never changes, so many threads may use it at once.
class AudioCodec {
 public:
  /// Reads a run, its checkpoint or its export.
  static AudioCodec load(const std::string& path, Device device = cpu);
  explicit AudioCodec(const SavedModel& saved, Device device = cpu);

  EncodedClip encode(const std::string& path, const EncodeOptions& options = {}) const;
  void decode(const EncodedClip& encoded, const std::string& path) const;
  void reconstruct(const std::string& in, const std::string& out,
                   const EncodeOptions& options = {}) const {
    decode(encode(in, options), out);
  }
  /// The same for sound (channels, samples) at the codec's rate, which peaks at about model_peak.
  Tensor reconstruct(const Tensor& sound, const EncodeOptions& options = {}) const;

  /// A checksum of the weights, which a run and its export share.
  const std::string& id() const { return id_; }
  const TokenFormat& format() const { return format_; }
  const nn::Component& network() const { return *network_; }

 private:
  /// Gives samples [first, first + count) of each channel.
  using Source = std::function<Tensor(int64_t first, int64_t count)>;

  Tensor tokens_of(int64_t channels, int64_t samples, const Source& source,
                   const EncodeOptions& options) const;
  void speak(const Tensor& tokens, const std::function<void(const Tensor& sound)>& sink,
             double ceiling) const;
  int rate() const { return static_cast<int>(format_.sample_rate); }

  Held<std::shared_ptr<const nn::Component>> network_;
  TokenFormat format_;
  Device device_;
  std::string id_;
};

}  // namespace tapegrad
