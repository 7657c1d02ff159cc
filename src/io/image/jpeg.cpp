// jpeglib.h needs FILE, and jerror.h needs jpeglib.h.
#include <cstdio>

#include <jpeglib.h>

#include <jerror.h>

#include <algorithm>
#include <array>
#include <cstdlib>
#include <memory>

#include "core/check.h"
#include "io/file.h"
#include "io/image/image_decoder.h"

namespace tapegrad::io {
namespace {

constexpr int metadata_marker = JPEG_APP0 + 1;
constexpr int profile_marker = JPEG_APP0 + 2;
// Each scan of a progressive file is a pass over the whole image. Real files have about ten.
constexpr int max_scans = 256;

class JpegReader {
 public:
  explicit JpegReader(const EncodedImage& image) : image_(image) {
    jpeg_.err = jpeg_std_error(&errors_);
    jpeg_.client_data = this;
    errors_.error_exit = on_error;
    errors_.emit_message = on_message;
    progress_.progress_monitor = on_progress;
  }
  JpegReader(const JpegReader&) = delete;
  JpegReader& operator=(const JpegReader&) = delete;
  ~JpegReader() { jpeg_destroy_decompress(&jpeg_); }

  DecodedImage read() {
    guarded([&] {
      jpeg_create_decompress(&jpeg_);
      jpeg_mem_src(&jpeg_, image_.data(), image_.bytes.size());
      jpeg_save_markers(&jpeg_, metadata_marker, 0xFFFF);
      jpeg_save_markers(&jpeg_, profile_marker, 0xFFFF);
      jpeg_read_header(&jpeg_, TRUE);
    });
    DecodedImage result{.header = {.format = "JPEG",
                                   .height = jpeg_.image_height,
                                   .width = jpeg_.image_width,
                                   .channels = jpeg_.num_components == 1 ? 1 : 3},
                        .exif = metadata("Exif"),
                        .xmp = metadata("http://ns.adobe.com/xap/1.0/"),
                        .profile = profile()};
    image_.check_size(result.header);
    require(jpeg_.out_color_space != JCS_UNKNOWN, "{}: is a JPEG with {} channels, not 1, 3 or 4",
            image_.name, jpeg_.num_components);
    if (!image_.header_only) result.pixels = read_pixels(result.header);
    return result;
  }

 private:
  template <class F>
  void guarded(const F& calls) {
    if (ends_normally(on_failure_, calls)) return;
    require(jpeg_.input_scan_number <= max_scans, "{}: is a JPEG with more than {} scans",
            image_.name, max_scans);
    std::array<char, JMSG_LENGTH_MAX> message{};
    errors_.format_message(reinterpret_cast<j_common_ptr>(&jpeg_), message.data());
    fail("{}: is a damaged JPEG: {}", image_.name,
         ran_out_ ? "the file is truncated" : message.data());
  }

  std::string metadata(std::string_view start) const {
    for (const auto* marker = jpeg_.marker_list; marker != nullptr; marker = marker->next) {
      const std::string_view contents(reinterpret_cast<const char*>(marker->data),
                                      marker->data_length);
      if (contents.starts_with(start)) return std::string(contents);
    }
    return "";
  }

  std::string profile() {
    JOCTET* bytes = nullptr;
    unsigned size = 0;
    guarded([&] { jpeg_read_icc_profile(&jpeg_, &bytes, &size); });
    const std::unique_ptr<JOCTET, void (*)(void*)> owner(bytes, std::free);
    return {bytes, bytes + size};
  }

  Array read_pixels(const ImageHeader& header) {
    const int64_t side = std::min(header.height, header.width);
    while (image_.enough_side > 0 && jpeg_.scale_denom < 8 &&
           side / (int64_t{2} * jpeg_.scale_denom) >= image_.enough_side) {
      jpeg_.scale_denom *= 2;
    }
    if (jpeg_.progressive_mode != 0) {
      require_memory(image_.name, header.height * header.width * jpeg_.num_components * 2);
    }
    jpeg_.progress = &progress_;
    guarded([&] { jpeg_start_decompress(&jpeg_); });
    Array pixels = allocate(
        image_.name, {jpeg_.output_height, jpeg_.output_width, jpeg_.output_components}, uint8);
    guarded([&] {
      while (jpeg_.output_scanline < jpeg_.output_height) {
        JSAMPROW row = pixels.data<uint8_t>() + (jpeg_.output_scanline * pixels.strides()[0]);
        jpeg_read_scanlines(&jpeg_, &row, 1);
      }
    });
    // Adobe's programs store how much light each ink leaves, and others how much it takes.
    if (jpeg_.out_color_space == JCS_CMYK && jpeg_.saw_Adobe_marker != 0) {
      std::for_each_n(pixels.data<uint8_t>(), pixels.numel(), [](uint8_t& x) { x = 255 - x; });
    }
    return pixels;
  }

  static JpegReader& self(j_common_ptr jpeg) {
    return *static_cast<JpegReader*>(jpeg->client_data);
  }

  static void on_error(j_common_ptr jpeg) { std::longjmp(self(jpeg).on_failure_, 1); }

  /// libjpeg only warns when it makes pixels up. A missing end marker alone loses nothing.
  static void on_message(j_common_ptr jpeg, int /*level*/) {
    const int code = jpeg->err->msg_code;
    if (code == JWRN_JPEG_EOF) self(jpeg).ran_out_ = true;
    if (code == JWRN_HIT_MARKER || code == JWRN_HUFF_BAD_CODE || code == JWRN_MUST_RESYNC) {
      on_error(jpeg);
    }
  }

  static void on_progress(j_common_ptr jpeg) {
    if (self(jpeg).jpeg_.input_scan_number > max_scans) on_error(jpeg);
  }

  const EncodedImage& image_;
  jpeg_decompress_struct jpeg_{};
  jpeg_error_mgr errors_{};
  jpeg_progress_mgr progress_{};
  std::jmp_buf on_failure_{};
  bool ran_out_ = false;
};

}  // namespace

DecodedImage decode_jpeg(const EncodedImage& image) { return JpegReader(image).read(); }

}  // namespace tapegrad::io
