// libpng gets to the chunks after the pixels only by decoding those, and it unpacks every text, of
// which a small file can hold gigabytes. So the few chunks that matter are picked out here.

#include <zlib.h>

#include <algorithm>
#include <array>
#include <charconv>

#include "core/check.h"
#include "io/arrays/raw_array.h"
#include "io/image/image_decoder.h"

namespace tapegrad::io {
namespace {

constexpr std::string_view xmp_keyword = "XML:com.adobe.xmp";
/// ImageMagick's way to keep metadata as text.
constexpr std::string_view raw_keyword = "Raw profile type ";

/// Takes the start off `rest`, up to the first `end`.
std::string_view take_until(char end, std::string_view& rest) {
  const std::string_view field = rest.substr(0, rest.find(end));
  rest.remove_prefix(std::min(field.size() + 1, rest.size()));
  return field;
}

std::string inflated(const std::string& name, std::string_view packed) {
  constexpr size_t most_bytes = size_t{64} << 20;
  for (size_t room = 4096; room <= most_bytes; room *= 4) {
    std::string bytes(room, '\0');
    uLongf size = room;
    const int status = uncompress(reinterpret_cast<Bytef*>(bytes.data()), &size,
                                  reinterpret_cast<const Bytef*>(packed.data()), packed.size());
    if (status == Z_OK) return bytes.substr(0, size);
    if (status != Z_BUF_ERROR) break;
  }
  fail("{}: is a damaged PNG: its metadata cannot be unpacked", name);
}

/// What follows the keyword of a text or a profile.
std::string chunk_value(const std::string& name, std::string_view type, std::string_view rest) {
  if (type == "tEXt" || rest.size() < 2) return std::string(rest);
  if (type != "iTXt") return inflated(name, rest.substr(1));
  const bool packed = rest[0] != 0;
  rest.remove_prefix(2);
  take_until('\0', rest);  // The language,
  take_until('\0', rest);  // and the keyword in it.
  return packed ? inflated(name, rest) : std::string(rest);
}

/// An empty line, a name and a length come before lines of hexadecimal digits.
std::string from_raw_profile(std::string_view rest) {
  for (int line = 0; line < 3; ++line) take_until('\n', rest);
  std::string digits(rest);
  std::erase(digits, '\n');
  std::string bytes(digits.size() / 2, '\0');
  for (size_t i = 0; i < bytes.size(); ++i) {
    std::from_chars(&digits[2 * i], &digits[(2 * i) + 2], reinterpret_cast<uint8_t&>(bytes[i]), 16);
  }
  return bytes;
}

std::string* place_for(std::string_view type, std::string_view keyword, DecodedImage& result) {
  if (type == "iCCP") return &result.profile;
  if (type != "tEXt" && type != "zTXt" && type != "iTXt") return nullptr;
  if (keyword == xmp_keyword) return &result.xmp;
  if (!keyword.starts_with(raw_keyword)) return nullptr;
  const std::string_view kind = keyword.substr(raw_keyword.size());
  if (kind == "exif" || kind == "APP1") return &result.exif;
  if (kind == "icc" || kind == "icm") return &result.profile;
  return kind == "xmp" ? &result.xmp : nullptr;
}

}  // namespace

void read_png_metadata(const EncodedImage& image, DecodedImage& result) {
  constexpr size_t frame_bytes = 12;
  // This bounds the work, also where values unpack to nothing.
  int values_left = 8;
  for (std::string_view rest = image.bytes.substr(8); rest.size() >= frame_bytes;) {
    const size_t length = from_bytes(rest.substr(0, 4), true);
    const std::string_view type = rest.substr(4, 4);
    if (type == "IEND" || length > rest.size() - frame_bytes) break;
    std::string_view data = rest.substr(8, length);
    rest.remove_prefix(length + frame_bytes);
    if (type == "eXIf") result.exif = data;
    const std::string_view keyword = take_until('\0', data);
    std::string* place = place_for(type, keyword, result);
    if (place == nullptr || !place->empty() || (image.header_only && place == &result.profile))
      continue;
    if (--values_left < 0) break;
    *place = chunk_value(image.name, type, data);
    if (keyword.starts_with(raw_keyword) && type != "iCCP") *place = from_raw_profile(*place);
  }
}

bool png_ends_with_metadata(const InputFile& file) {
  // Twice what EXIF may take in a JPEG, as it does in hexadecimal, and some.
  const int64_t count = std::min<int64_t>(file.size(), 160 << 10);
  const std::string end = file.read(file.size() - count, count);
  return std::ranges::any_of(std::array{std::string_view("eXIf"), xmp_keyword, raw_keyword},
                             [&](auto sign) { return end.find(sign) != std::string::npos; });
}

}  // namespace tapegrad::io
