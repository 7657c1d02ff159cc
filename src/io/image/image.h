#pragma once

#include <cstdint>
#include <string>

#include "tapegrad/core/array.h"
#include "tapegrad/io/file_info.h"

// Pixels are (height, width, channels), as uint8 or as float32 in [0, 1]. The channels are grey,
// grey and alpha, RGB, or RGBA. Alpha is not premultiplied.

namespace tapegrad::io {

inline constexpr int64_t max_image_pixels = int64_t{1} << 28;

/// Whether a file starts as a PNG, JPEG, WebP, TIFF, GIF or BMP does. Its name does not matter.
bool is_image(const std::string& path);

/// Upright pixels in sRGB: float32 from a deep file, and uint8 from any other. Of several frames or
/// pages it gives the first. If `enough_side` is set, a JPEG may come smaller, which is much
/// faster, as long as both sides keep that many pixels.
Array read_image(const std::string& path, int64_t enough_side = 0);

/// The bytes of an 8-bit PNG file. Floats are clamped and rounded.
std::string encode_png(const Array& pixels);
void write_png(const std::string& path, const Array& pixels);

}  // namespace tapegrad::io
