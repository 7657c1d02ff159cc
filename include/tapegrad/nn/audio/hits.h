#pragma once

#include <string>

#include "tapegrad/nn/audio/clip_info.h"
#include "tapegrad/nn/diffusion/diffusion_model.h"

namespace tapegrad::nn {

struct HitsConfig {
  int64_t sample_rate = 44100;
  /// Of the sound: 1 or 2.
  int64_t channels = 1;
  int64_t samples = 65536;
  /// Of the picture.
  int64_t rows = 128;
  int64_t columns = 64;

  /// What suits this rate.
  static HitsConfig for_rate(int64_t sample_rate);
};

/// The space of one-shots, such as drum hits: sounds (N, channels, samples) that begin at once and
/// die away, as pictures (N, 1, rows, columns). From the first row on, a picture has the levels of
/// fine bands in ever longer steps of time, the levels of the attack in short steps, and for stereo
/// the width and the panning.
class Hits : public Space {
 public:
  explicit Hits(const HitsConfig& config);
  explicit Hits(const Json& config);

  /// Pictures pass as they are, so that a data set may encode its sounds once.
  Tensor encode(const Tensor& sounds) const override;
  /// Sounds on the CPU that start from 0, stay within full scale, and are 0 once they have died
  /// away.
  Tensor decode(const Tensor& pictures) const override;

  const HitsConfig& config() const { return config_; }

 private:
  HitsConfig config_;
};

}  // namespace tapegrad::nn
