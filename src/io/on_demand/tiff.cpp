#include <tiffio.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <cstdio>
#include <cstring>
#include <memory>

#include "core/check.h"
#include "core/half.h"
#include "io/image/image_decoder.h"
#include "io/image/pixels.h"

namespace tapegrad::io {
namespace {

/// The first full picture of a file, and what libtiff has said about it.
class TiffFile {
 public:
  explicit TiffFile(const InputFile& file) : name_(file.name()) {
    const std::unique_ptr<TIFFOpenOptions, void (*)(TIFFOpenOptions*)> options(
        TIFFOpenOptionsAlloc(), TIFFOpenOptionsFree);
    TIFFOpenOptionsSetErrorHandlerExtR(options.get(), on_error, this);
    TIFFOpenOptionsSetWarningHandlerExtR(options.get(), on_warning, this);
    TIFFOpenOptionsSetMaxSingleMemAlloc(options.get(), max_image_pixels * 16);
    // "m" keeps it from mapping the file, which would crash if that shrank.
    tiff_.reset(TIFFFdOpenExt(file.descriptor(), "TIFF", "rm", options.get()));
    check(tiff_ != nullptr);
    while ((field<uint32_t>(TIFFTAG_SUBFILETYPE) & FILETYPE_REDUCEDIMAGE) != 0 &&
           TIFFLastDirectory(*this) == 0) {
      check(TIFFReadDirectory(*this) != 0);
    }
  }
  TiffFile(const TiffFile&) = delete;
  TiffFile& operator=(const TiffFile&) = delete;

  operator TIFF*() const { return tiff_.get(); }

  void check(bool succeeded) const {
    require(succeeded && !lost_data_, "{}: is a damaged or truncated TIFF: {}", name_,
            complaint_.empty() ? "it cannot be decoded" : escaped(complaint_));
  }

  /// With TIFF's default, or else 0.
  template <class T>
  T field(uint32_t tag) const {
    T value = 0;
    TIFFGetFieldDefaulted(*this, tag, &value);
    return value;
  }

  std::string bytes(uint32_t tag) const {
    uint32_t count = 0;
    const char* start = nullptr;
    return TIFFGetField(*this, tag, &count, &start) != 0 ? std::string(start, count) : "";
  }

 private:
  static std::string message(const char* format, va_list values) {
    std::array<char, 256> line{};
    std::vsnprintf(line.data(), line.size(), format, values);
    return line.data();
  }

  static int on_error(TIFF* /*tiff*/, void* file, const char* /*module*/, const char* format,
                      va_list values) {
    auto& self = *static_cast<TiffFile*>(file);
    if (!self.lost_data_) self.complaint_ = message(format, values);
    return 1;
  }

  /// libtiff only warns when a tag is cut off, or when a decoder makes pixels up.
  static int on_warning(TIFF* /*tiff*/, void* file, const char* /*module*/, const char* format,
                        va_list values) {
    auto& self = *static_cast<TiffFile*>(file);
    const std::string line = message(format, values);
    const auto mentions = [&](const char* words) { return line.find(words) != std::string::npos; };
    if (std::ranges::any_of(std::array{"IO error", "remature", "bad Huffman", "length mismatch"},
                            mentions)) {
      self.lost_data_ = true;
      self.complaint_ = line;
    }
    return 1;
  }

  const std::string& name_;
  std::string complaint_;
  bool lost_data_ = false;
  // TIFFClose would close the descriptor too.
  std::unique_ptr<TIFF, void (*)(TIFF*)> tiff_{nullptr, TIFFCleanup};
};

template <class T>
T nth(const uint8_t* row, int64_t index) {
  T value;
  std::memcpy(static_cast<void*>(&value), row + (index * sizeof(T)), sizeof(T));
  return value;
}

class TiffReader {
 public:
  explicit TiffReader(const EncodedImage& image) : image_(image), tiff_(image.file) {}

  DecodedImage read() {
    check_samples();
    find_alpha();
    const int64_t colours =
        photometric_ == PHOTOMETRIC_PALETTE || !is_plain() ? 3 : colour_samples();
    uint16_t orientation = 0;
    TIFFGetField(tiff_, TIFFTAG_ORIENTATION, &orientation);
    DecodedImage result{.header = {.format = "TIFF",
                                   .height = height_,
                                   .width = width_,
                                   .channels = std::min<int64_t>(colours, 3) + (alpha_ > 0 ? 1 : 0),
                                   .deep = is_plain() && bits_ > 8},
                        .orientation = orientation,
                        .xmp = tiff_.bytes(TIFFTAG_XMLPACKET),
                        .profile = tiff_.bytes(TIFFTAG_ICCPROFILE)};
    image_.check_size(result.header);
    if (image_.header_only) return result;

    result.pixels = allocate(image_.name, {height_, width_, colours + (alpha_ > 0 ? 1 : 0)},
                             result.header.deep ? float32 : uint8);
    if (!is_plain()) {
      read_as_rgb(result.pixels);
      // libtiff has converted Lab, and such a profile no longer fits.
      if (photometric_ != PHOTOMETRIC_YCBCR) result.profile.clear();
    } else if (result.header.deep) {
      read_samples<float>(result.pixels);
    } else {
      read_samples<uint8_t>(result.pixels);
    }
    return result;
  }

 private:
  /// Whether samples are grey, RGB, inks or places in a palette, rather than YCbCr, Lab and such.
  bool is_plain() const {
    return photometric_ <= PHOTOMETRIC_PALETTE || photometric_ == PHOTOMETRIC_SEPARATED;
  }

  int64_t colour_samples() const {
    if (photometric_ == PHOTOMETRIC_SEPARATED) return 4;
    return photometric_ == PHOTOMETRIC_RGB ? 3 : 1;
  }

  void check_samples() const {
    const auto compression = tiff_.field<uint16_t>(TIFFTAG_COMPRESSION);
    require(TIFFIsCODECConfigured(compression), "{}: is a TIFF with the unknown compression {}",
            image_.name, compression);
    if (!is_plain()) return;
    const auto format = tiff_.field<uint16_t>(TIFFTAG_SAMPLEFORMAT);
    require(floats_
                ? (bits_ == 16 || bits_ == 32 || bits_ == 64) && photometric_ != PHOTOMETRIC_PALETTE
                : (format == SAMPLEFORMAT_UINT || format == SAMPLEFORMAT_VOID) &&
                      ((bits_ >= 1 && bits_ <= 16) || bits_ == 32),
            "{}: is a TIFF of {}{}-bit samples, which leave open what black and white are; save it "
            "with unsigned integers of 8 or 16 bits, or floats",
            image_.name, format == SAMPLEFORMAT_INT ? "signed " : "", bits_);
    // One further sample is alpha or a saved selection. A grey picture with more is a stack of
    // bands.
    require(samples_ >= colour_samples() && (colour_samples() > 1 || samples_ <= 2),
            "{}: is a TIFF with {} channels that are not grey, RGB or CMYK", image_.name, samples_);
  }

  void find_alpha() {
    if (!is_plain()) return;
    uint16_t count = 0;
    const uint16_t* kinds = nullptr;
    // OpenCV writes alpha without saying so.
    const bool declared = TIFFGetField(tiff_, TIFFTAG_EXTRASAMPLES, &count, &kinds) != 0;
    if (!declared && samples_ == colour_samples() + 1) alpha_ = samples_ - 1;
    for (int64_t i = 0; i < count && alpha_ == 0; ++i) {
      const int64_t number = samples_ - count + i;
      if (kinds[i] == EXTRASAMPLE_UNSPECIFIED || number < colour_samples()) continue;
      alpha_ = number;
      premultiplied_ = kinds[i] == EXTRASAMPLE_ASSOCALPHA;
    }
  }

  void read_as_rgb(const Array& pixels) const {
    std::array<char, 1024> cause{};
    const bool known = TIFFRGBAImageOK(tiff_, cause.data()) != 0;
    require(known, "{}: is a kind of TIFF that cannot be read: {}", image_.name, cause.data());
    const Array rgba = allocate(image_.name, {height_, width_, 4}, uint8);
    // Asking for the orientation that it has keeps the rows as they are stored.
    tiff_.check(TIFFReadRGBAImageOriented(tiff_, width_, height_,
                                          reinterpret_cast<uint32_t*>(rgba.bytes()),
                                          tiff_.field<uint16_t>(TIFFTAG_ORIENTATION), 1) != 0);
    for (int64_t i = 0; i < height_ * width_; ++i) {
      std::memcpy(pixels.bytes() + (3 * i), rgba.bytes() + (4 * i), 3);
    }
  }

  /// A strip is taken as a tile that is as wide as the picture.
  template <class T>
  void read_samples(const Array& pixels) {
    const bool tiled = TIFFIsTiled(tiff_) != 0;
    const int64_t across = tiled ? tiff_.field<uint32_t>(TIFFTAG_TILEWIDTH) : width_;
    const int64_t down =
        tiled ? tiff_.field<uint32_t>(TIFFTAG_TILELENGTH)
              : std::min<int64_t>(tiff_.field<uint32_t>(TIFFTAG_ROWSPERSTRIP), height_);
    image_.check_size({.height = down, .width = across});
    const int64_t row_bytes = tiled ? TIFFTileRowSize(tiff_) : TIFFScanlineSize(tiff_);
    const Array tile = allocate(image_.name, {down, row_bytes}, uint8);
    const bool planar = tiff_.field<uint16_t>(TIFFTAG_PLANARCONFIG) == PLANARCONFIG_SEPARATE;
    const int64_t interleaved = planar ? 1 : samples_;
    if (photometric_ == PHOTOMETRIC_PALETTE) read_palette();

    for (int64_t plane = 0; plane < samples_; plane += interleaved) {
      for (int64_t top = 0; top < height_; top += down) {
        for (int64_t left = 0; left < width_; left += across) {
          const int64_t rows = std::min(down, height_ - top);
          const int64_t got =
              tiled ? TIFFReadEncodedTile(tiff_, TIFFComputeTile(tiff_, left, top, 0, plane),
                                          tile.bytes(), tile.numel())
                    : TIFFReadEncodedStrip(tiff_, TIFFComputeStrip(tiff_, top, plane), tile.bytes(),
                                           tile.numel());
          tiff_.check(row_bytes > 0 && got >= rows * row_bytes);
          const Array part =
              pixels.narrow(0, top, rows).narrow(1, left, std::min(across, width_ - left));
          place<T>(tile, part, plane, interleaved);
        }
      }
    }
    finish<T>(pixels);
  }

  void read_palette() {
    tiff_.check(bits_ <= 16 && TIFFGetField(tiff_, TIFFTAG_COLORMAP, &palette_[0], &palette_[1],
                                            &palette_[2]) != 0);
    // Entries have 16 bits. Some programs fill only the high byte, and some old ones only the low.
    const auto all = [&](auto test) {
      return std::ranges::all_of(
          palette_, [&](const uint16_t* c) { return std::all_of(c, c + (1 << bits_), test); });
    };
    if (all([](int entry) { return entry % 256 == 0; })) palette_white_ = 255 * 256;
    if (all([](int entry) { return entry < 256; })) palette_white_ = 255;
  }

  double sample(const uint8_t* row, int64_t index) const {
    if (bits_ == 8) return row[index];
    if (bits_ == 16)
      return floats_ ? static_cast<double>(nth<Float16>(row, index)) : nth<uint16_t>(row, index);
    if (bits_ == 32) return floats_ ? double{nth<float>(row, index)} : nth<uint32_t>(row, index);
    if (bits_ == 64) return nth<double>(row, index);
    int value = 0;
    for (int64_t bit = index * bits_; bit < (index + 1) * bits_; ++bit) {
      value = (2 * value) + ((row[bit / 8] >> (7 - (bit % 8))) & 1);
    }
    return value;
  }

  /// Puts a tile, whose pixels have `count` samples from number `first` on, into its `part`.
  template <class T>
  void place(const Array& tile, const Array& part, int64_t first, int64_t count) const {
    const int64_t channels = part.size(2);
    const int64_t columns = part.size(1);
    const double white = floats_ ? 1 : std::exp2(bits_) - 1;
    for (int64_t y = 0; y < part.size(0); ++y) {
      const uint8_t* row = tile.data<uint8_t>() + (y * tile.stride(0));
      for (int64_t number = first; number < first + count; ++number) {
        const bool is_colour = number < colour_samples();
        if (!is_colour && number != alpha_) continue;
        T* to = part.data<T>() + (y * part.stride(0)) + (is_colour ? number : channels - 1);
        for (int64_t x = 0; x < columns; ++x, to += channels) {
          const double value = sample(row, (x * count) + number - first);
          if (is_colour && photometric_ == PHOTOMETRIC_PALETTE) {
            for (int c = 0; c < 3; ++c)
              store(palette_[c][static_cast<int>(value)] / palette_white_, to[c]);
          } else {
            store(static_cast<float>(value / white), *to);
          }
        }
      }
    }
  }

  template <class T>
  void finish(const Array& pixels) const {
    const bool inverted = photometric_ == PHOTOMETRIC_MINISWHITE;
    if (!floats_ && !premultiplied_ && !inverted) return;
    // Resampling leaves floats a little outside of their range.
    constexpr float slack = 0.1F;
    const int64_t channels = pixels.size(2);
    const int64_t colours = channels - (alpha_ > 0 ? 1 : 0);
    T* pixel = pixels.data<T>();
    for (int64_t left = height_ * width_; left > 0; --left, pixel += channels) {
      for (int64_t c = 0; c < channels; ++c) {
        float value = to_unit(pixel[c]);
        require(value >= -slack && value <= 1 + slack,
                "{}: holds {}, but a TIFF of floats must go from 0 for black to 1 for white",
                image_.name, value);
        if (c < colours && premultiplied_ && pixel[colours] > 0) value /= to_unit(pixel[colours]);
        store(std::clamp(c < colours && inverted ? 1 - value : value, 0.0F, 1.0F), pixel[c]);
      }
    }
  }

  const EncodedImage& image_;
  TiffFile tiff_;
  int64_t height_ = tiff_.field<uint32_t>(TIFFTAG_IMAGELENGTH);
  int64_t width_ = tiff_.field<uint32_t>(TIFFTAG_IMAGEWIDTH);
  int64_t samples_ = tiff_.field<uint16_t>(TIFFTAG_SAMPLESPERPIXEL);
  int bits_ = tiff_.field<uint16_t>(TIFFTAG_BITSPERSAMPLE);
  bool floats_ = tiff_.field<uint16_t>(TIFFTAG_SAMPLEFORMAT) == SAMPLEFORMAT_IEEEFP;
  uint16_t photometric_ = tiff_.field<uint16_t>(TIFFTAG_PHOTOMETRIC);
  /// The number of the sample that is alpha, or 0.
  int64_t alpha_ = 0;
  bool premultiplied_ = false;
  std::array<const uint16_t*, 3> palette_{};
  float palette_white_ = 65535;
};

}  // namespace

void tapegrad_decode_tiff(const EncodedImage& image, DecodedImage& result) {
  result = TiffReader(image).read();
}

}  // namespace tapegrad::io
