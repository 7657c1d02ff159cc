#pragma once

#include <memory>
#include <string>

#include "tapegrad/core/held.h"
#include "tapegrad/nn/audio/clip_info.h"
#include "tapegrad/nn/models/codec.h"
#include "tapegrad/nn/saved_model.h"

namespace tapegrad {

/// A clip as a codec's tokens.
struct EncodedClip {
  /// int64 (channels, codebooks, frames), on the CPU.
  Tensor tokens = {};
  ClipInfo clip = {};
  /// The AudioCodec::id() of their maker, which alone decodes them. If empty, any codec tries.
  std::string codec = {};

  /// As HDF5. The first channel is the data set `tokens`, the second `tokens_2`, and so on.
  void save(const std::string& path) const;
  static EncodedClip load(const std::string& path);
};

/// A trained codec, for files of any length, rate and level. Each channel is coded on its own. It
/// never changes, so many threads may use it at once.
class AudioCodec {
 public:
  /// Reads a run, its checkpoint or its export.
  static AudioCodec load(const std::string& path, Device device = cpu);
  explicit AudioCodec(const SavedModel& saved, Device device = cpu);

  EncodedClip encode(const std::string& path) const;
  void decode(const EncodedClip& encoded, const std::string& path) const;
  void reconstruct(const std::string& in, const std::string& out) const { decode(encode(in), out); }

  /// A checksum of the weights, which a run and its export share.
  const std::string& id() const { return id_; }
  const nn::Codec& network() const { return *network_; }

 private:
  int rate() const { return static_cast<int>(network_->config().sample_rate); }
  int64_t frames_of(const ClipInfo& clip) const;

  Held<std::shared_ptr<const nn::Codec>> network_;
  Device device_;
  std::string id_;
};

}  // namespace tapegrad
