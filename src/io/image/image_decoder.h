#pragma once

#include <csetjmp>
#include <cstdint>
#include <string>
#include <string_view>

#include "io/file.h"
#include "io/image/image.h"

namespace tapegrad::io {

struct EncodedImage {
  const InputFile& file;
  /// For errors.
  const std::string& name = file.name();
  /// All of the file, or its start where that is enough.
  std::string_view bytes = {};
  bool header_only = false;
  int64_t enough_side = 0;

  const uint8_t* data() const { return reinterpret_cast<const uint8_t*>(bytes.data()); }
  /// Fails for a size beyond the limits. Decoders call it before they allocate.
  void check_size(const ImageHeader& header) const;
};

/// An image as it is stored, before any orientation or colour profile.
struct DecodedImage {
  ImageHeader header = {};
  /// TIFF's own tag, or 0.
  int orientation = 0;
  std::string exif = {};
  std::string xmp = {};
  std::string profile = {};
  /// With one channel more than the header has, they are amounts of ink: CMYK, and perhaps alpha.
  Array pixels = {};
};

DecodedImage decode_png(const EncodedImage& image);
DecodedImage decode_jpeg(const EncodedImage& image);
DecodedImage decode_webp(const EncodedImage& image);
DecodedImage decode_bmp(const EncodedImage& image);
DecodedImage decode_gif(const EncodedImage& image);
/// In libtapegrad_tiff.so. It reads what it needs from the file, and nothing from `bytes`.
extern "C" void tapegrad_decode_tiff(const EncodedImage& image, DecodedImage& result);

/// Takes the orientation and the profile from the chunks of a PNG.
void read_png_metadata(const EncodedImage& image, DecodedImage& result);
/// Whether the end of a PNG may hold an orientation.
bool png_ends_with_metadata(const InputFile& file);

/// As in EXIF: 1 to 8, where 1 is upright.
int orientation_of(const DecodedImage& image);
constexpr bool swaps_sides(int orientation) { return orientation >= 5; }
Array upright(const std::string& name, const Array& stored, int orientation);

/// The pixels in sRGB, with the channels of the header.
Array srgb_pixels(const std::string& name, const DecodedImage& image);

/// Runs calls of a C library that reports errors by jumping to `target`, and says whether they
/// ended normally. A jump skips destructors, so `calls` must own nothing.
template <class F>
bool ends_normally(std::jmp_buf& target, const F& calls) {
  if (setjmp(target) != 0) return false;
  calls();
  return true;
}

}  // namespace tapegrad::io
