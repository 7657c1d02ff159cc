#include <png.h>

#include <cstring>

#include "core/check.h"
#include "io/file.h"
#include "io/image/image_decoder.h"
#include "io/image/pixels.h"

namespace tapegrad::io {
namespace {

class PngReader {
 public:
  explicit PngReader(const EncodedImage& image)
      : image_(image),
        rest_(image.bytes),
        png_(png_create_read_struct(PNG_LIBPNG_VER_STRING, this, on_error, on_warning)),
        info_(png_create_info_struct(png_)) {
    require(info_, "{}: libpng cannot start", image.name);
  }
  PngReader(const PngReader&) = delete;
  PngReader& operator=(const PngReader&) = delete;
  ~PngReader() { png_destroy_read_struct(&png_, &info_, nullptr); }

  DecodedImage read() {
    DecodedImage result;
    guarded([&] { read_header(); });
    result.header = {.format = "PNG",
                     .height = png_get_image_height(png_, info_),
                     .width = png_get_image_width(png_, info_),
                     .channels = png_get_channels(png_, info_),
                     .deep = png_get_bit_depth(png_, info_) == 16};
    image_.check_size(result.header);
    read_png_metadata(image_, result);
    if (!image_.header_only) result.pixels = read_pixels(result.header);
    return result;
  }

 private:
  template <class F>
  void guarded(const F& calls) {
    const bool ended = ends_normally(on_failure_, calls);
    require(ended, "{}: is a damaged PNG: {}", image_.name, escaped(message_));
  }

  void read_header() {
    png_set_read_fn(png_, this, supply);
    png_set_keep_unknown_chunks(png_, PNG_HANDLE_CHUNK_NEVER, nullptr, -1);
    png_read_info(png_, info_);
    // Palettes, small depths and colour keys become plain channels. Gamma is left alone.
    png_set_expand(png_);
    passes_ = png_set_interlace_handling(png_);
    png_read_update_info(png_, info_);
  }

  Array read_pixels(const ImageHeader& header) {
    Array pixels = allocate(image_.name, {header.height, header.width, header.channels},
                            header.deep ? float32 : uint8);
    auto* const bytes = reinterpret_cast<uint8_t*>(pixels.bytes());
    const size_t row_bytes = png_get_rowbytes(png_, info_);
    guarded([&] {
      for (int64_t row = 0; row < passes_ * header.height; ++row) {
        png_read_row(png_, bytes + (row % header.height * row_bytes), nullptr);
      }
    });
    // From the end, so that each float overwrites only samples that have been converted.
    for (int64_t i = pixels.numel() - 1; header.deep && i >= 0; --i) {
      pixels.data<float>()[i] =
          static_cast<float>((bytes[2 * i] * 256) + bytes[(2 * i) + 1]) / 65535;
    }
    return pixels;
  }

  static void supply(png_structp png, png_bytep destination, size_t count) {
    std::string_view& rest = static_cast<PngReader*>(png_get_io_ptr(png))->rest_;
    if (count > rest.size()) png_error(png, "the file is truncated");
    std::memcpy(destination, rest.data(), count);
    rest.remove_prefix(count);
  }

  static void on_error(png_structp png, const char* message) {
    auto* self = static_cast<PngReader*>(png_get_error_ptr(png));
    self->message_ = message;
    std::longjmp(self->on_failure_, 1);
  }

  static void on_warning(png_structp /*png*/, const char* /*message*/) {}

  const EncodedImage& image_;
  std::string_view rest_;
  std::string message_;
  std::jmp_buf on_failure_{};
  png_structp png_;
  png_infop info_;
  int passes_ = 1;
};

}  // namespace

DecodedImage decode_png(const EncodedImage& image) { return PngReader(image).read(); }

std::string encode_png(const Array& pixels) {
  const Array bytes = to_byte_pixels(pixels);
  const int64_t channels = bytes.size(2);
  png_image png{};
  png.version = PNG_IMAGE_VERSION;
  png.height = bytes.size(0);
  png.width = bytes.size(1);
  png.format = (channels >= 3 ? PNG_FORMAT_FLAG_COLOR : 0) |
               (has_alpha(channels) ? PNG_FORMAT_FLAG_ALPHA : 0);
  png_alloc_size_t size = PNG_IMAGE_PNG_SIZE_MAX(png);
  std::string file(size, '\0');
  const int written =
      png_image_write_to_memory(&png, file.data(), &size, 0, bytes.bytes(), 0, nullptr);
  require(written, "encode_png: cannot write pixels {}: {}", pixels, std::string(png.message));
  file.resize(size);
  return file;
}

}  // namespace tapegrad::io
