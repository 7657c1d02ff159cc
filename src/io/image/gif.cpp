#include <gif_lib.h>

#include <algorithm>
#include <array>
#include <cstring>
#include <vector>

#include "core/check.h"
#include "io/image/image_decoder.h"

namespace tapegrad::io {
namespace {

/// Reads up to the end of the first frame.
class GifReader {
 public:
  explicit GifReader(const EncodedImage& image) : image_(image), rest_(image.bytes) {
    int error = 0;
    gif_ = DGifOpen(this, supply, &error);
    if (gif_ == nullptr) report(error);
  }
  GifReader(const GifReader&) = delete;
  GifReader& operator=(const GifReader&) = delete;
  ~GifReader() { DGifCloseFile(gif_, nullptr); }

  DecodedImage read() {
    DecodedImage result;
    for (GifRecordType type{}; type != IMAGE_DESC_RECORD_TYPE;) {
      check(DGifGetRecordType(gif_, &type));
      require(type != TERMINATE_RECORD_TYPE, "{}: is a GIF without a picture", image_.name);
      if (type == EXTENSION_RECORD_TYPE) read_extension(result);
    }
    check(DGifGetImageDesc(gif_));
    const GifImageDesc& frame = gif_->Image;
    require(frame.Width > 0 && frame.Height > 0, "{}: is a GIF with an empty frame", image_.name);
    // As in browsers, a frame that is too large for the screen widens it.
    result.header = {.format = "GIF",
                     .height = std::max(gif_->SHeight, frame.Top + frame.Height),
                     .width = std::max(gif_->SWidth, frame.Left + frame.Width),
                     .channels = control_.TransparentColor == NO_TRANSPARENT_COLOR ? 3 : 4};
    image_.check_size(result.header);
    if (!image_.header_only) result.pixels = read_pixels(result.header);
    return result;
  }

 private:
  /// All bytes for RGBA, or the first three.
  using Colour = std::array<uint8_t, 4>;

  [[noreturn]] void report(int error) const {
    const char* cause = rest_.empty() ? "the file is truncated" : GifErrorString(error);
    fail("{}: is a damaged GIF: {}", image_.name,
         cause != nullptr ? cause : "it cannot be decoded");
  }

  void check(int status) const {
    if (status == GIF_ERROR) report(gif_->Error);
  }

  void read_extension(DecodedImage& result) {
    int code = 0;
    GifByteType* block = nullptr;
    std::string contents;
    for (check(DGifGetExtension(gif_, &code, &block)); block != nullptr;
         check(DGifGetExtensionNext(gif_, &block))) {
      contents.append(block + 1, block + 1 + block[0]);
    }
    if (code == GRAPHICS_EXT_FUNC_CODE) {
      DGifExtensionToGCB(contents.size(), reinterpret_cast<GifByteType*>(contents.data()),
                         &control_);
    }
    constexpr std::string_view icc = "ICCRGBG1012";
    if (code == APPLICATION_EXT_FUNC_CODE && contents.starts_with(icc)) {
      result.profile = contents.substr(icc.size());
    }
  }

  Colour colour(const ColorMapObject* map, int index) const {
    const GifColorType rgb =
        map != nullptr && index < map->ColorCount ? map->Colors[index] : GifColorType{};
    return {rgb.Red, rgb.Green, rgb.Blue,
            static_cast<uint8_t>(index == control_.TransparentColor ? 0 : 255)};
  }

  std::vector<uint8_t> read_indices() const {
    const GifImageDesc& frame = gif_->Image;
    // The first row of each pass, and the step to its next.
    using Passes = std::vector<std::pair<int64_t, int64_t>>;
    std::vector<uint8_t> indices(int64_t{frame.Height} * frame.Width);
    for (const auto& [first, step] :
         frame.Interlace ? Passes{{0, 8}, {4, 8}, {2, 4}, {1, 2}} : Passes{{0, 1}}) {
      for (int64_t y = first; y < frame.Height; y += step) {
        check(DGifGetLine(gif_, &indices[y * frame.Width], frame.Width));
      }
    }
    return indices;
  }

  Array read_pixels(const ImageHeader& header) const {
    const GifImageDesc& frame = gif_->Image;
    const ColorMapObject* map = frame.ColorMap != nullptr ? frame.ColorMap : gif_->SColorMap;
    require(map, "{}: is a GIF without colours", image_.name);
    Array pixels = allocate(image_.name, {header.height, header.width, header.channels}, uint8);
    const std::vector<uint8_t> indices = read_indices();
    // Around the frame the screen is clear, if anything is, and else has the background's colour.
    const Colour around =
        header.channels == 4 ? Colour{} : colour(gif_->SColorMap, gif_->SBackGroundColor);
    std::byte* to = pixels.bytes();
    for (int64_t y = -frame.Top; y < header.height - frame.Top; ++y) {
      for (int64_t x = -frame.Left; x < header.width - frame.Left; ++x, to += header.channels) {
        const bool inside = y >= 0 && y < frame.Height && x >= 0 && x < frame.Width;
        const Colour pixel = inside ? colour(map, indices[(y * frame.Width) + x]) : around;
        std::memcpy(to, pixel.data(), header.channels);
      }
    }
    return pixels;
  }

  static int supply(GifFileType* gif, GifByteType* destination, int count) {
    std::string_view& rest = static_cast<GifReader*>(gif->UserData)->rest_;
    const size_t copied = rest.copy(reinterpret_cast<char*>(destination), count);
    rest.remove_prefix(copied);
    return static_cast<int>(copied);
  }

  const EncodedImage& image_;
  std::string_view rest_;
  GifFileType* gif_ = nullptr;
  GraphicsControlBlock control_ = {0, false, 0, NO_TRANSPARENT_COLOR};
};

}  // namespace

DecodedImage decode_gif(const EncodedImage& image) { return GifReader(image).read(); }

}  // namespace tapegrad::io
