#include <gif_lib.h>
#include <gtest/gtest.h>
#include <lcms2.h>
#include <tiffio.h>
#include <webp/encode.h>
#include <zlib.h>

#include <algorithm>
#include <cstdio>

// It needs FILE.
#include <jpeglib.h>

#include "core/check.h"
#include "io/arrays/raw_array.h"
#include "io/image/image.h"
#include "io/image/pixels.h"
#include "support/errors.h"
#include "support/scratch.h"
#include "support/values.h"
#include "support/warnings.h"
#include "tapegrad/autograd/media.h"
#include "tapegrad/autograd/ops.h"

namespace tapegrad::io {
namespace {

using namespace std::string_literals;
using Bytes = std::vector<uint8_t>;

Array pixels_of(const Shape& shape, const Bytes& values) {
  Array pixels = Array::empty(shape, uint8);
  for (int64_t i = 0; i < pixels.numel(); ++i)
    pixels.data<uint8_t>()[i] = values[i % values.size()];
  return pixels;
}

Bytes values_of(const Array& pixels) {
  return {pixels.data<uint8_t>(), pixels.data<uint8_t>() + pixels.numel()};
}

std::string exif(int orientation) {
  return "II*\0\x08\0\0\0\1\0\x12\1\3\0\1\0\0\0"s + to_bytes(orientation, 4) + "\0\0\0\0"s;
}

std::string jpeg_of(const Array& pixels, J_COLOR_SPACE space, const std::string& metadata = "",
                    const std::string& profile = "") {
  jpeg_compress_struct jpeg{};
  jpeg_error_mgr errors{};
  jpeg.err = jpeg_std_error(&errors);
  jpeg_create_compress(&jpeg);
  std::string file(65536, '\0');
  auto* buffer = reinterpret_cast<uint8_t*>(file.data());
  size_t size = file.size();
  jpeg_mem_dest(&jpeg, &buffer, &size);
  jpeg.image_height = pixels.size(0);
  jpeg.image_width = pixels.size(1);
  jpeg.input_components = static_cast<int>(pixels.size(2));
  jpeg.in_color_space = space;
  jpeg_set_defaults(&jpeg);
  jpeg_set_quality(&jpeg, 100, TRUE);
  jpeg_start_compress(&jpeg, TRUE);
  jpeg_write_marker(&jpeg, JPEG_APP0 + 1, reinterpret_cast<const uint8_t*>(metadata.data()),
                    metadata.size());
  if (!profile.empty()) {
    jpeg_write_icc_profile(&jpeg, reinterpret_cast<const uint8_t*>(profile.data()), profile.size());
  }
  for (int64_t y = 0; y < pixels.size(0); ++y) {
    JSAMPROW row = pixels.select(0, y).data<uint8_t>();
    jpeg_write_scanlines(&jpeg, &row, 1);
  }
  jpeg_finish_compress(&jpeg);
  jpeg_destroy_compress(&jpeg);
  return file.substr(0, size);
}

std::string big_endian(uint64_t value) {
  const std::string bytes = to_bytes(value, 4);
  return {bytes.rbegin(), bytes.rend()};
}

std::string chunk(const std::string& type, const std::string& data) {
  const std::string body = type + data;
  return big_endian(data.size()) + body +
         big_endian(crc32(0, reinterpret_cast<const Bytef*>(body.data()), body.size()));
}

std::string deflated(const std::string& bytes) {
  std::string packed(compressBound(bytes.size()), '\0');
  uLongf size = packed.size();
  compress(reinterpret_cast<Bytef*>(packed.data()), &size,
           reinterpret_cast<const Bytef*>(bytes.data()), bytes.size());
  return packed.substr(0, size);
}

/// A grey PNG, from rows that each start with their filter's byte.
std::string grey_png(int width, int height, int depth, const std::string& rows,
                     const std::string& extra = "") {
  return "\x89PNG\r\n\x1a\n" +
         chunk("IHDR", big_endian(width) + big_endian(height) + to_bytes(depth, 5)) + extra +
         chunk("IDAT", deflated(rows)) + chunk("IEND", "");
}

std::string after_pixels(std::string png, const std::string& chunks) {
  return png.insert(png.size() - 12, chunks);
}

std::string profile_chunk(const std::string& profile) {
  return chunk("iCCP", "name\0\0"s + deflated(profile));
}

std::string png_of(const Array& pixels, const std::string& profile) {
  return encode_png(pixels).insert(33, profile_chunk(profile));
}

std::string webp_of(const Bytes& rgba) {
  uint8_t* bytes = nullptr;
  const size_t size = WebPEncodeLosslessRGBA(rgba.data(), 2, 1, 8, &bytes);
  std::string file(bytes, bytes + size);
  WebPFree(bytes);
  return file;
}

/// A WebP of `webp_of`, with a chunk that the `flag` announces.
std::string extended(const std::string& webp, int flag, const std::string& type, std::string data) {
  data.resize(data.size() + (data.size() % 2));
  const std::string more = type + to_bytes(data.size(), 4) + data;
  const std::string body = "WEBPVP8X" + to_bytes(10, 4) + to_bytes(flag | 0x10, 4) +
                           to_bytes(1, 6) +
                           (type == "ICCP" ? more + webp.substr(12) : webp.substr(12) + more);
  return "RIFF" + to_bytes(body.size(), 4) + body;
}

std::string saved(cmsHPROFILE profile) {
  cmsUInt32Number size = 0;
  cmsSaveProfileToMem(profile, nullptr, &size);
  std::string bytes(size, '\0');
  cmsSaveProfileToMem(profile, bytes.data(), &size);
  cmsCloseProfile(profile);
  return bytes;
}

/// Values are in proportion to light, and in colour the first is sRGB's green and the second its
/// red.
std::string linear_profile(bool colour) {
  cmsToneCurve* line = cmsBuildGamma(nullptr, 1);
  const std::array curves = {line, line, line};
  const cmsCIExyY d65 = {0.3127, 0.3290, 1};
  const cmsCIExyYTRIPLE primaries = {{0.30, 0.60, 1}, {0.64, 0.33, 1}, {0.15, 0.06, 1}};
  std::string bytes = saved(colour ? cmsCreateRGBProfile(&d65, &primaries, curves.data())
                                   : cmsCreateGrayProfile(cmsD50_xyY(), line));
  cmsFreeToneCurve(line);
  return bytes;
}

/// A press on which only the black ink shows: lightness falls evenly with it.
std::string press_profile() {
  cmsHPROFILE profile = cmsCreateProfilePlaceholder(nullptr);
  cmsSetDeviceClass(profile, cmsSigOutputClass);
  cmsSetColorSpace(profile, cmsSigCmykData);
  cmsSetPCS(profile, cmsSigLabData);
  cmsSetProfileVersion(profile, 2.1);
  std::vector<cmsUInt16Number> lab;
  for (int corner = 0; corner < 16; ++corner) {
    lab.insert(lab.end(),
               {static_cast<cmsUInt16Number>(corner % 2 == 0 ? 0xFF00 : 0), 0x8000, 0x8000});
  }
  cmsPipeline* table = cmsPipelineAlloc(nullptr, 4, 3);
  cmsPipelineInsertStage(table, cmsAT_END, cmsStageAllocCLut16bit(nullptr, 2, 4, 3, lab.data()));
  cmsWriteTag(profile, cmsSigAToB0Tag, table);
  cmsPipelineFree(table);
  return saved(profile);
}

/// One column of two pixels, with its rows from the top if the height is negative.
std::string bmp_of(int height) {
  return "BM" + to_bytes(62, 8) + to_bytes(54, 4) + to_bytes(40, 4) + to_bytes(1, 4) +
         to_bytes(height, 4) + "\1\0\x18\0"s + std::string(24, '\0') + "\3\2\1\0\6\5\4\0"s;
}

class ImageFiles : public testing::Test {
 protected:
  Array decode(const std::string& bytes, int64_t enough_side = 0) const {
    return read_image(scratch.write("image", bytes), enough_side);
  }

  /// A frame of one column at (1, 1) on a screen of 2 x 10. Colour i is (i, 100, 200), and row y
  /// has colour y.
  std::string gif(bool interlaced, int transparent = NO_TRANSPARENT_COLOR) const {
    const std::string path = scratch / "a.gif";
    std::array<GifColorType, 16> colours{};
    for (uint8_t i = 0; i < 16; ++i) colours[i] = {i, 100, 200};
    const ColorMapObject map = {16, 4, false, colours.data()};
    GifFileType* file = EGifOpenFileName(path.c_str(), false, nullptr);
    EGifPutScreenDesc(file, 2, 10, 8, 15, &map);
    const GraphicsControlBlock control = {0, false, 0, transparent};
    std::array<GifByteType, 4> extension{};
    EGifGCBToExtension(&control, extension.data());
    EGifPutExtension(file, GRAPHICS_EXT_FUNC_CODE, 4, extension.data());
    EGifPutImageDesc(file, 1, 1, 1, 9, interlaced, nullptr);
    Bytes rows = interlaced ? Bytes{0, 8, 4, 2, 6, 1, 3, 5, 7} : Bytes{0, 1, 2, 3, 4, 5, 6, 7, 8};
    EGifPutLine(file, rows.data(), 9);
    EGifCloseFile(file, nullptr);
    return read_file(path);
  }

  /// One pixel of 16 bits.
  Array deep_tiff(int photometric, std::vector<uint16_t> pixel, const std::string& profile) const {
    const std::string path = scratch / "a.tif";
    TIFF* tiff = TIFFOpen(path.c_str(), "w");
    for (const auto& [tag, value] : {std::pair{TIFFTAG_IMAGELENGTH, 1},
                                     {TIFFTAG_IMAGEWIDTH, 1},
                                     {TIFFTAG_SAMPLESPERPIXEL, static_cast<int>(pixel.size())},
                                     {TIFFTAG_BITSPERSAMPLE, 16},
                                     {TIFFTAG_PHOTOMETRIC, photometric}}) {
      TIFFSetField(tiff, tag, value);
    }
    TIFFSetField(tiff, TIFFTAG_ICCPROFILE, static_cast<uint32_t>(profile.size()), profile.data());
    TIFFWriteScanline(tiff, pixel.data(), 0, 0);
    TIFFClose(tiff);
    return read_image(path).select(0, 0).select(0, 0);
  }

  test::Scratch scratch;
};

TEST_F(ImageFiles, EveryOrientationComesUpright) {
  const std::vector<Bytes> upright = {{1, 2, 3, 4, 5, 6}, {3, 2, 1, 6, 5, 4}, {6, 5, 4, 3, 2, 1},
                                      {4, 5, 6, 1, 2, 3}, {1, 4, 2, 5, 3, 6}, {4, 1, 5, 2, 6, 3},
                                      {6, 3, 5, 2, 4, 1}, {3, 6, 2, 5, 1, 4}};
  for (int orientation = 1; orientation <= 8; ++orientation) {
    const Array got =
        decode(grey_png(3, 2, 8, "\0\1\2\3\0\4\5\6"s, chunk("eXIf", exif(orientation))));
    EXPECT_EQ(values_of(got), upright[orientation - 1]) << orientation;
    EXPECT_EQ(got.size(1), orientation <= 4 ? 3 : 2);
    EXPECT_EQ(read_image_header(scratch / "image").width, got.size(1));
  }
  EXPECT_EQ(
      decode(jpeg_of(pixels_of({8, 16, 1}, {9}), JCS_GRAYSCALE, "Exif\0\0"s + exif(6))).shape(),
      (Shape{16, 8, 1}));
}

TEST_F(ImageFiles, OrientationIsFoundWhereverItIsStored) {
  const auto is_turned = [&](const std::string& file) {
    const Array pixels = decode(file);
    EXPECT_EQ(read_image_header(scratch / "image").width, pixels.size(1));
    return pixels.size(0) > pixels.size(1);
  };
  const std::string attribute = R"(<rdf:Description tiff:Orientation="6"/>)";
  const std::string element = "<tiff:Orientation>8</tiff:Orientation>";
  std::string raw = "\nexif\n      32\n";
  for (const uint8_t byte : "Exif\0\0"s + exif(6))
    raw += text(byte == 8 ? "{:02x}\n" : "{:02x}", byte);
  // Noise, so that the end of the large one is far from its header.
  for (const int64_t height : {1, 300}) {
    const std::string png = encode_png(rand({height, 2 * height, 3}).array());
    for (const std::string& metadata :
         {chunk("eXIf", exif(6)), chunk("tEXt", "Raw profile type APP1\0"s + raw),
          chunk("zTXt", "Raw profile type exif\0\0"s + deflated(raw)),
          chunk("iTXt", "XML:com.adobe.xmp\0\0\0\0\0"s + attribute),
          chunk("iTXt", "XML:com.adobe.xmp\0\1\0en\0\0"s + deflated(element))}) {
      EXPECT_TRUE(is_turned(after_pixels(png, metadata))) << metadata.substr(4, 20);
    }
    EXPECT_FALSE(is_turned(after_pixels(
        png, chunk("tEXt", "XML:com.adobe.xmp\0"s + element) + chunk("eXIf", exif(1)))));
  }
  EXPECT_TRUE(is_turned(jpeg_of(pixels_of({1, 2, 1}, {9}), JCS_GRAYSCALE,
                                "http://ns.adobe.com/xap/1.0/\0"s + attribute)));
  const std::string webp = webp_of({1, 2, 3, 128, 4, 5, 6, 255});
  EXPECT_TRUE(is_turned(extended(webp, 0x08, "EXIF", exif(6))));
  EXPECT_TRUE(is_turned(extended(webp, 0x04, "XMP ", element)));
}

// In sRGB, a fifth of the light is 0.48453, or 124 of 255.
TEST_F(ImageFiles, AProfileIsAppliedInEveryFormatAndLeavesAlphaAlone) {
  const std::string rgb = linear_profile(true);
  const Bytes stored = {51, 255, 0, 77};
  const Bytes shown = {255, 124, 0, 77};
  EXPECT_EQ(values_of(decode(png_of(pixels_of({1, 1, 4}, stored), rgb))), shown);
  const std::string webp = webp_of({51, 255, 0, 77, 0, 0, 0, 255});
  EXPECT_EQ(values_of(decode(extended(webp, 0x20, "ICCP", rgb)).narrow(1, 0, 1)), shown);
  EXPECT_EQ(values_of(decode(jpeg_of(pixels_of({1, 1, 3}, {51}), JCS_RGB, "", rgb))),
            Bytes(3, 124));
  EXPECT_VALUES(Tensor(deep_tiff(PHOTOMETRIC_RGB, {13107, 65535, 0}, rgb)),
                tensor({1.0, 0.48453, 0.0}), 5e-4);

  // Version 5 of the header, of which the fields from the colour space on matter.
  const std::string bmp = "BM" + to_bytes(0, 8) + to_bytes(138, 4) + to_bytes(124, 4) +
                          to_bytes(1, 4) + to_bytes(1, 4) + "\1\0\x18\0"s + std::string(40, '\0') +
                          "DEBM" + std::string(52, '\0') + to_bytes(128, 4) +
                          to_bytes(rgb.size(), 8) + "\0\xff\x33\0"s + rgb;
  EXPECT_EQ(values_of(decode(bmp)), (Bytes{255, 124, 0}));
  std::string extension = "!\xff\x0bICCRGBG1012";
  for (const char byte : rgb) extension += {'\1', byte};
  const Array screen = decode(gif(false).insert(13 + (3 * 16), extension + '\0'));
  EXPECT_EQ(values_of(screen.select(0, 1).select(0, 1)), (Bytes{168, 0, 229}));

  const std::string grey = linear_profile(false);
  EXPECT_EQ(values_of(decode(png_of(pixels_of({1, 2, 2}, {51, 77, 1, 0}), grey))),
            (Bytes{124, 77, 13, 0}));
  EXPECT_NEAR(*decode(grey_png(1, 1, 16, "\0\x33\x33"s, profile_chunk(grey))).data<float>(),
              0.48453, 1e-4);
}

// A lightness of 50 is 0.466 in sRGB. Without the profile these inks would give a dark cyan.
TEST_F(ImageFiles, CmykIsConvertedByItsProfile) {
  const std::string press = press_profile();
  EXPECT_EQ(
      values_of(decode(jpeg_of(pixels_of({1, 1, 4}, {0, 255, 255, 128}), JCS_CMYK, "", press))),
      Bytes(3, 119));
  EXPECT_VALUES(Tensor(deep_tiff(PHOTOMETRIC_SEPARATED, {65535, 0, 0, 32768}, press)),
                full({3}, 0.466), 1e-3);
}

TEST_F(ImageFiles, AnSrgbProfileOrOneThatCannotApplyChangesNoPixel) {
  // As in HP's, the curve is a table and the primaries are rounded.
  cmsHPROFILE exact = cmsCreate_sRGBProfile();
  const auto* curve = static_cast<cmsToneCurve*>(cmsReadTag(exact, cmsSigRedTRCTag));
  std::vector<cmsUInt16Number> points(52);
  for (int i = 0; i < 52; ++i) points[i] = cmsEvalToneCurve16(curve, 1285 * i);
  cmsToneCurve* table = cmsBuildTabulatedToneCurve16(nullptr, 52, points.data());
  const std::array curves = {table, table, table};
  const cmsCIExyY d65 = {0.3127, 0.3290, 1};
  const cmsCIExyYTRIPLE primaries = {{0.6398, 0.33, 1}, {0.3003, 0.60, 1}, {0.15, 0.06, 1}};
  const std::string rounded = saved(cmsCreateRGBProfile(&d65, &primaries, curves.data()));
  cmsFreeToneCurve(table);

  const test::Warnings warnings;
  const Array pixels = (256 * rand({64, 64, 3})).to(uint8).array();
  for (const std::string& profile :
       {saved(exact), rounded, linear_profile(false), "no profile"s, "no profile"s}) {
    EXPECT_EQ(values_of(decode(png_of(pixels, profile))), values_of(pixels));
  }
  EXPECT_EQ(warnings.count(), 1);
  EXPECT_EQ(warnings.count("image: has a damaged colour profile"), 1);
}

TEST_F(ImageFiles, GifLaysItsFirstFrameOnItsScreen) {
  for (const bool interlaced : {false, true}) {
    const Tensor opaque(decode(gif(interlaced)));
    ASSERT_EQ(opaque.shape(), (Shape{10, 2, 3}));
    EXPECT_VALUES(opaque.select(1, 1).select(1, 0).narrow(0, 1, 9).to(int64), arange(9));
    EXPECT_EQ(values_of(opaque[0][1].array()), (Bytes{15, 100, 200}));
    const Tensor clear(decode(gif(interlaced, 2)));
    EXPECT_EQ(clear.select(1, 1).select(1, 3).to_vector<int64_t>(),
              (std::vector<int64_t>{0, 255, 255, 0, 255, 255, 255, 255, 255, 255}));
  }
  std::string file = gif(false);
  for (size_t size = 4; size < file.size() - 2; ++size) {
    EXPECT_ERROR(decode(file.substr(0, size)), "image", "truncated");
  }
  EXPECT_ERROR(decode(file.replace(6, 4, 4, '\xff')), "65535x65535", "limit");
}

TEST_F(ImageFiles, PngKeepsDepthAndTransparency) {
  EXPECT_FLOAT_EQ(*decode(grey_png(1, 1, 16, "\0\1\2"s)).data<float>(), 258.0F / 65535);
  EXPECT_EQ(values_of(decode(grey_png(2, 1, 1, "\0\x80"s, chunk("tRNS", "\0\0"s)))),
            (Bytes{255, 255, 0, 0}));
  for (int64_t channels = 1; channels <= 4; ++channels) {
    const Array pixels = pixels_of({3, 2, channels}, {0, 70, 255, 1, 128});
    EXPECT_EQ(values_of(decode(encode_png(pixels))), values_of(pixels));
  }
}

TEST_F(ImageFiles, JpegConvertsInksAndScalesOnRequest) {
  // Adobe stores the light that is left: no cyan, full magenta, some yellow and half black.
  const std::string file = jpeg_of(pixels_of({64, 64, 4}, {255, 0, 100, 128}), JCS_CMYK);
  EXPECT_EQ(values_of(decode(file).select(0, 0).select(0, 0)), (Bytes{128, 0, 50}));
  EXPECT_EQ(decode(file, 10).shape(), (Shape{16, 16, 3}));
}

TEST_F(ImageFiles, WebpKeepsAlphaAndBmpTakesEitherRowOrder) {
  const Bytes rgba = {1, 2, 3, 128, 4, 5, 6, 255};
  EXPECT_EQ(values_of(decode(webp_of(rgba))), rgba);
  EXPECT_EQ(values_of(decode(bmp_of(-2))), (Bytes{1, 2, 3, 4, 5, 6}));
  EXPECT_EQ(values_of(decode(bmp_of(2))), (Bytes{4, 5, 6, 1, 2, 3}));
}

TEST_F(ImageFiles, TruncatedAndHugeImagesAreErrors) {
  const Array pixels = pixels_of({16, 16, 3}, {0, 70, 255, 1, 128});
  const std::string png = encode_png(pixels);
  const std::string jpeg = jpeg_of(pixels, JCS_RGB);
  const std::string webp = webp_of({1, 2, 3, 128, 4, 5, 6, 255});
  for (const std::string& pixel_data :
       {png.substr(0, png.size() - 16), jpeg.substr(0, jpeg.size() - 4), webp,
        bmp_of(2).substr(0, 61)}) {
    for (size_t size = 0; size < pixel_data.size(); size += 1 + (pixel_data.size() / 60)) {
      EXPECT_ERROR(decode(pixel_data.substr(0, size)), "image");
    }
  }
  EXPECT_EQ(decode(jpeg.substr(0, jpeg.size() - 2)).shape(), pixels.shape());
  EXPECT_ERROR(decode(grey_png(100'000, 100'000, 8, "\0"s)), "100000x100000", "limit");
  EXPECT_ERROR(decode("<html>"), "not a PNG");
}

TEST(Pixels, AreLaidOverWhiteWhenTheyLoseAlpha) {
  const Array half_red = pixels_of({1, 1, 4}, {255, 0, 0, 128});
  EXPECT_EQ(values_of(with_channels(half_red, 3)), (Bytes{255, 127, 127}));
  EXPECT_EQ(values_of(with_channels(half_red, 2)), (Bytes{76, 128}));
  EXPECT_EQ(values_of(with_channels(pixels_of({1, 1, 1}, {9}), 4)), (Bytes{9, 9, 9, 255}));
}

TEST(Pixels, AreResizedToCoverWithoutClearColoursBleeding) {
  EXPECT_EQ(values_of(resize_to_cover(pixels_of({1, 4, 1}, {1, 2, 3, 4}), 1, 2)), (Bytes{2, 3}));
  EXPECT_EQ(values_of(resize_to_cover(pixels_of({1, 1, 1}, {7}), 9, 5)), Bytes(45, 7));
  // Stripes of opaque red and clear green.
  const Bytes mixed =
      values_of(resize_to_cover(pixels_of({8, 8, 4}, {255, 0, 0, 255, 0, 255, 0, 0}), 1, 1));
  EXPECT_EQ(Bytes(mixed.begin(), mixed.begin() + 3), (Bytes{255, 0, 0}));
  EXPECT_NEAR(mixed[3], 128, 1);
}

TEST_F(ImageFiles, TensorsGoToPicturesAndBack) {
  const Tensor images = (2 * rand({3, 4, 5, 6})) - 1;
  save_image(scratch / "grid.png", images, {.columns = 2, .padding = 1, .low = -1});
  const Tensor grid = load_image(scratch / "grid.png", {.channels = 0, .low = -1});
  EXPECT_EQ(grid.shape(), (Shape{4, 13, 15}));
  EXPECT_VALUES(grid.narrow(1, 7, 5).narrow(2, 1, 6), images.select(0, 2), 1.01 / 255);
  EXPECT_ERROR(save_image(scratch / "a.png", zeros({5, 8, 8})), "save_image", "1 to 4 channels");
  EXPECT_ERROR(save_image(scratch / "a.jpg", zeros({8, 8})), ".png");
  EXPECT_ERROR(make_grid(Tensor()), "make_grid");
  EXPECT_ERROR(save_image(scratch / "a.png", zeros({8, 8}) / 0), "save_image", "NaN");
}

}  // namespace
}  // namespace tapegrad::io
