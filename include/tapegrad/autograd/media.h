#pragma once

#include <cstdint>
#include <string>

#include "tapegrad/autograd/tensor.h"
#include "tapegrad/core/sample_format.h"

// Images and clips as tensors. Nothing here is recorded, and results are float32 on the CPU.

namespace tapegrad {

struct LoadImageOptions {
  /// 1 is grey, 2 grey and alpha, 3 RGB, 4 RGBA, and 0 whatever the file has. Without alpha, the
  /// image lies over white.
  int64_t channels = 3;
  /// If set, the image is scaled to cover this size, and its centre is kept.
  int64_t height = 0;
  int64_t width = 0;
  /// The values of black and white.
  double low = 0;
  double high = 1;
};

/// A PNG, JPEG, WebP, TIFF, GIF or BMP as (channels, height, width): upright, in sRGB, and with all
/// the depth that the file has.
Tensor load_image(const std::string& path, const LoadImageOptions& options = {});

/// Converts images (count, channels, height, width) as load_image does. White is 1.
Tensor with_channels(const Tensor& images, int64_t channels, double low = 0);

struct GridOptions {
  /// 0 makes the grid about square.
  int64_t columns = 0;
  /// Pixels between and around the images. They are grey, or clear if there is alpha.
  int64_t padding = 2;
  /// The values of black and white. Data sets and samplers use `.low = -1`. uint8 is 0 to 255.
  double low = 0;
  double high = 1;
  /// Shows each pixel as a block of this side.
  int64_t zoom = 1;
};

/// Lays (count, channels, height, width) out as one image (channels, height, width) in [0, 1].
Tensor make_grid(const Tensor& images, const GridOptions& options = {});

/// Writes (height, width) or (channels, height, width) as a PNG, and a batch as a grid.
void save_image(const std::string& path, const Tensor& image, const GridOptions& options = {});

struct Clip {
  /// (channels, samples), with full scale at 1.
  Tensor samples = {};
  int sample_rate = 0;
};

/// 0 keeps what the file has.
struct LoadAudioOptions {
  int sample_rate = 0;
  int64_t channels = 0;
};

/// Reads WAV, FLAC, Ogg, MP3, AIFF, M4A, WebM and more. Channels in opposite phase do not cancel.
Clip load_audio(const std::string& path, const LoadAudioOptions& options = {});

/// Writes (samples) or (channels, samples) as .wav, .flac, .aiff, .ogg or .mp3. Integers end at
/// full scale, and clipping there gets a warning. A FLAC has at most 24 bits.
void save_audio(const std::string& path, const Tensor& samples, int sample_rate,
                SampleFormat format = SampleFormat::int16);

}  // namespace tapegrad
