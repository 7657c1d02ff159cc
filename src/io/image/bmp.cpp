#include <algorithm>
#include <cstdlib>
#include <cstring>
#include <memory>

#include "core/arithmetic.h"
#include "core/check.h"
#include "io/arrays/raw_array.h"
#include "io/image/image_decoder.h"

// The packaged library would abort on a failed assertion, and holds decoders that are not needed.
#define STB_IMAGE_IMPLEMENTATION
#define STBI_ONLY_BMP
#define STBI_NO_STDIO
#define STBI_NO_LINEAR
#define STBI_ASSERT(condition)
#include <stb/stb_image.h>

namespace tapegrad::io {
namespace {

/// stb reads zeros past the end of a file, without a word.
void require_whole(const EncodedImage& image, const ImageHeader& header) {
  const auto field = [&](size_t at, size_t count) {
    return static_cast<int64_t>(from_bytes(image.bytes.substr(at, count)));
  };
  constexpr int64_t shortest_file = 30;
  const auto size = static_cast<int64_t>(image.bytes.size());
  require(size >= shortest_file, "{}: is a truncated BMP", image.name);
  const bool from_os2 = field(14, 4) == 12;
  const int64_t row_bytes = ceil_div(header.width * field(from_os2 ? 24 : 28, 2), 8);
  const int64_t end = field(10, 4) + (round_up(row_bytes, 4) * (header.height - 1)) + row_bytes;
  require(size >= end, "{}: is a truncated BMP: it has {} of {} bytes", image.name, size, end);
}

/// The fifth version of the header may point to one, counting from its own start.
std::string bmp_profile(std::string_view file) {
  const std::string_view header = file.substr(14);
  const bool embeds = header.size() >= 124 && from_bytes(header.substr(0, 4)) == 124 &&
                      header.substr(56, 4) == "DEBM";
  if (!embeds) return "";
  const size_t start = std::min<size_t>(from_bytes(header.substr(112, 4)), header.size());
  return std::string(header.substr(start, from_bytes(header.substr(116, 4))));
}

}  // namespace

DecodedImage decode_bmp(const EncodedImage& image) {
  const auto size = static_cast<int>(image.bytes.size());
  int width = 0;
  int height = 0;
  int channels = 0;
  require(stbi_info_from_memory(image.data(), size, &width, &height, &channels),
          "{}: is a damaged or compressed BMP", image.name);
  // A negative height says that the rows run from the top.
  DecodedImage result{.header = {.format = "BMP",
                                 .height = std::abs(int64_t{height}),
                                 .width = width,
                                 .channels = channels}};
  image.check_size(result.header);
  if (image.header_only) return result;

  require_whole(image, result.header);
  result.profile = bmp_profile(image.bytes);
  result.pixels = allocate(image.name, {result.header.height, width, channels}, uint8);
  const std::unique_ptr<stbi_uc, void (*)(void*)> pixels(
      stbi_load_from_memory(image.data(), size, &width, &height, nullptr, channels),
      stbi_image_free);
  if (!pixels) fail("{}: is a damaged BMP: {}", image.name, stbi_failure_reason());
  std::memcpy(result.pixels.bytes(), pixels.get(), result.pixels.numel());
  return result;
}

}  // namespace tapegrad::io
