#pragma once

#include <cstdint>

namespace tapegrad {

/// How a file holds sound. Only floats have room above full scale. Lossy formats and those of fewer
/// bits count as int16.
enum class SampleFormat : uint8_t { int16, int24, int32, float32 };

}  // namespace tapegrad
