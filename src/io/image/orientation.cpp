#include <libexif/exif-data.h>

#include <cstring>
#include <memory>

#include "io/image/image_decoder.h"

namespace tapegrad::io {
namespace {

int64_t exif_orientation(std::string exif) {
  if (exif.empty()) return 0;
  // libexif wants JPEG's prefix, which PNG and WebP leave out.
  if (!exif.starts_with("Exif")) exif.insert(0, "Exif\0\0", 6);
  const std::unique_ptr<ExifData, void (*)(ExifData*)> data(exif_data_new(), exif_data_unref);
  exif_data_unset_option(data.get(), EXIF_DATA_OPTION_FOLLOW_SPECIFICATION);
  exif_data_load_data(data.get(), reinterpret_cast<const uint8_t*>(exif.data()), exif.size());
  const ExifEntry* entry = exif_content_get_entry(data->ifd[EXIF_IFD_0], EXIF_TAG_ORIENTATION);
  if (entry == nullptr || entry->data == nullptr) return 0;
  const ExifByteOrder order = exif_data_get_byte_order(data.get());
  if (entry->format == EXIF_FORMAT_SHORT && entry->size >= 2)
    return exif_get_short(entry->data, order);
  if (entry->format == EXIF_FORMAT_LONG && entry->size >= 4)
    return exif_get_long(entry->data, order);
  return 0;
}

/// The property is an attribute or an element.
int64_t xmp_orientation(std::string_view xmp) {
  constexpr std::string_view property = "tiff:Orientation";
  const size_t at = xmp.find(property);
  if (at == std::string_view::npos) return 0;
  const size_t digit = xmp.find_first_not_of("=\"'> \t\r\n", at + property.size());
  return digit == std::string_view::npos ? 0 : xmp[digit] - '0';
}

}  // namespace

// An editor that turns the pixels may leave the XMP as it was, so that comes last.
int orientation_of(const DecodedImage& image) {
  for (const int64_t value :
       {int64_t{image.orientation}, exif_orientation(image.exif), xmp_orientation(image.xmp)}) {
    if (value >= 1 && value <= 8) return static_cast<int>(value);
  }
  return 1;
}

Array upright(const std::string& name, const Array& stored, int orientation) {
  if (orientation == 1) return stored;
  const Array turned = swaps_sides(orientation) ? stored.transpose(0, 1) : stored;
  const bool mirror_x = orientation % 4 >= 2;
  const bool mirror_y = (orientation - 1) % 4 >= 2;
  const Array result = allocate(name, turned.shape(), turned.dtype());
  const int64_t height = result.size(0);
  const int64_t width = result.size(1);
  const int64_t element_bytes = size_of(result.dtype());
  const int64_t pixel_bytes = result.size(2) * element_bytes;
  std::byte* to = result.bytes();
  for (int64_t y = 0; y < height; ++y) {
    for (int64_t x = 0; x < width; ++x, to += pixel_bytes) {
      const int64_t from = ((mirror_y ? height - 1 - y : y) * turned.strides()[0]) +
                           ((mirror_x ? width - 1 - x : x) * turned.strides()[1]);
      std::memcpy(to, turned.bytes() + (from * element_bytes), pixel_bytes);
    }
  }
  return result;
}

}  // namespace tapegrad::io
