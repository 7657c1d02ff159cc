#include "io/image/image.h"

#include <dlfcn.h>

#include <utility>

#include "core/check.h"
#include "core/own_libraries.h"
#include "io/file.h"
#include "io/image/image_decoder.h"

namespace tapegrad::io {
namespace {

using Decoder = DecodedImage (*)(const EncodedImage&);

constexpr int64_t signature_bytes = 12;
constexpr int64_t usual_header_bytes = int64_t{128} << 10;
constexpr int64_t max_file_bytes = (int64_t{1} << 31) - 1;

DecodedImage decode_tiff(const EncodedImage& image) {
  static auto* const decode = reinterpret_cast<decltype(&tapegrad_decode_tiff)>(
      dlsym(load_back_end("tiff", "libtiff"), "tapegrad_decode_tiff"));
  DecodedImage result;
  decode(image, result);
  return result;
}

Decoder decoder_for(std::string_view start) {
  using namespace std::string_view_literals;
  if (start.starts_with("\x89PNG")) return decode_png;
  if (start.starts_with("\xFF\xD8\xFF")) return decode_jpeg;
  if (start.starts_with("BM")) return decode_bmp;
  if (start.starts_with("GIF8")) return decode_gif;
  for (const std::string_view tiff : {"II*\0"sv, "MM\0*"sv, "II+\0"sv, "MM\0+"sv}) {
    if (start.starts_with(tiff)) return decode_tiff;
  }
  const bool webp =
      start.size() >= signature_bytes && start.starts_with("RIFF") && start.substr(8, 4) == "WEBP";
  return webp ? decode_webp : nullptr;
}

/// Reads no more of the file than it must.
DecodedImage decode(EncodedImage image) {
  const InputFile& file = image.file;
  const std::string start = file.head(usual_header_bytes);
  require(!start.empty(), "{}: is empty", image.name);
  const Decoder decoder = decoder_for(start);
  require(decoder, "{}: is not a PNG, JPEG, WebP, TIFF, GIF or BMP image", image.name);
  image.bytes = start;
  if (file.size() <= usual_header_bytes || decoder == decode_tiff) return decoder(image);

  const auto decode_whole = [&] {
    require(file.size() <= max_file_bytes, "{}: has {} bytes, but the limit for such a file is {}",
            image.name, file.size(), max_file_bytes);
    const std::string whole = file.read(0, file.size());
    image.bytes = whole;
    return decoder(image);
  };
  if (!image.header_only || (decoder == decode_png && png_ends_with_metadata(file))) {
    return decode_whole();
  }
  try {
    return decoder(image);
  } catch (const Error&) {
    return decode_whole();
  }
}

}  // namespace

void EncodedImage::check_size(const ImageHeader& header) const {
  require(header.width > 0 && header.height > 0 && header.width <= max_image_pixels / header.height,
          "{}: is {}x{}, but the limit for an image is 1 to {} pixels", name, header.width,
          header.height, max_image_pixels);
}

bool is_image(const std::string& path) {
  return decoder_for(InputFile(path).head(signature_bytes)) != nullptr;
}

ImageHeader read_image_header(const std::string& path) {
  const InputFile file(path);
  DecodedImage image = decode({.file = file, .header_only = true});
  if (swaps_sides(orientation_of(image))) std::swap(image.header.height, image.header.width);
  return image.header;
}

Array read_image(const std::string& path, int64_t enough_side) {
  const InputFile file(path);
  const DecodedImage image = decode({.file = file, .enough_side = enough_side});
  return upright(file.name(), srgb_pixels(file.name(), image), orientation_of(image));
}

void write_png(const std::string& path, const Array& pixels) {
  write_file(path, encode_png(pixels));
}

}  // namespace tapegrad::io
