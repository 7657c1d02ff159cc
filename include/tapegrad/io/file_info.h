#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <string>
#include <string_view>

#include "tapegrad/core/array.h"

// What a file holds, short of loading it as tensors.

namespace tapegrad::io {

/// `arrays` is HDF5, safetensors, npy or npz, and `idx` the format of MNIST.
enum class FileKind : uint8_t { other, image, clip, arrays, idx, json };

/// What a name suggests. That includes formats of images and clips that cannot be read, so that
/// they get a warning rather than pass unnoticed.
FileKind kind_by_name(std::string_view path);
/// The same, but it also knows an image or a clip under another name.
FileKind kind_of(const std::string& path);

/// The longest side that an image can be scaled to.
inline constexpr int64_t max_resized_side = 8192;

/// An image as it is shown, that is, after its orientation.
struct ImageHeader {
  const char* format = "";
  int64_t height = 0;
  int64_t width = 0;
  int64_t channels = 0;
  /// Whether it has more than 8 bits a channel.
  bool deep = false;
};

ImageHeader read_image_header(const std::string& path);
/// As in "RGBA".
const char* channel_name(int64_t channels);
/// Decodes an image and drops it, since only that shows damage.
void verify_image(const std::string& path);

/// As in "FLAC, Signed 16 bit PCM". ClipInfo::measure gives a clip's figures.
std::string audio_format(const std::string& path);

struct ArrayEntry {
  Dtype dtype = float32;
  Shape shape = {};
  /// Reads this array alone. It keeps the file open.
  std::function<Array()> read = {};
};

struct ArrayListing {
  std::map<std::string, ArrayEntry> arrays = {};
  std::map<std::string, std::string> metadata = {};
};

/// The arrays that can be read in a file of arrays or an IDX file, named as `load` names them.
ArrayListing open_arrays(const std::string& path);

}  // namespace tapegrad::io
