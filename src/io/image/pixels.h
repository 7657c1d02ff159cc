#pragma once

#include <algorithm>
#include <cstdint>

#include "tapegrad/core/array.h"
#include "tapegrad/io/file_info.h"

// Conversions of the pixels of io/image.h. Each returns its argument if there is nothing to do.

namespace tapegrad::io {

constexpr bool has_alpha(int64_t channels) { return channels == 2 || channels == 4; }

constexpr float to_unit(uint8_t sample) { return static_cast<float>(sample) / 255; }
constexpr float to_unit(float sample) { return sample; }

constexpr void store(float value, float& sample) { sample = value; }
constexpr void store(float value, uint8_t& sample) {
  // Rounds as lrint would, but without a call, and takes NaN for 0.
  sample = static_cast<uint8_t>(value > 0 ? (std::min(value, 1.0F) * 255) + 0.5F : 0);
}

/// Whether any pixel is less than opaque.
bool has_transparency(const Array& pixels);

Array to_float_pixels(const Array& pixels);
/// Clamps and rounds. NaN becomes 0.
Array to_byte_pixels(const Array& pixels);

/// Dropping alpha lays the image over white, and dropping colour takes the luma of BT.601.
Array with_channels(const Array& pixels, int64_t channels);

enum class Filter : uint8_t { cubic, box };

/// Scales the image to cover `height` x `width`, with antialiasing, and keeps the centre.
Array resize_to_cover(const Array& pixels, int64_t height, int64_t width,
                      Filter filter = Filter::cubic);

/// Smoothly, by a whole factor.
Array enlarged(const Array& pixels, int64_t factor);

}  // namespace tapegrad::io
