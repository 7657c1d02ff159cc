#include <gtest/gtest.h>
#include <tiffio.h>

#include <algorithm>
#include <functional>

#include "io/file.h"
#include "io/image/image.h"
#include "support/errors.h"
#include "support/scratch.h"
#include "support/values.h"
#include "tapegrad/autograd/ops.h"

namespace tapegrad::io {
namespace {

struct TiffKind {
  int photometric = PHOTOMETRIC_RGB;
  int samples = 3;
  int bits = 8;
  int format = SAMPLEFORMAT_UINT;
  std::vector<uint16_t> extra = {};
  bool planar = false;
  bool tiled = false;
  /// "b" is big-endian, and "8" BigTIFF.
  const char* mode = "w";
  std::function<void(TIFF*)> more = [](TIFF*) {};
};

class Tiff : public testing::Test {
 protected:
  /// `rows` holds each plane in turn.
  template <class T>
  void write(const TiffKind& kind, int height, int width, std::vector<T> rows) const {
    TIFF* tiff = TIFFOpen(path.c_str(), kind.mode);
    for (const auto& [tag, value] :
         {std::pair{TIFFTAG_IMAGELENGTH, height},
          {TIFFTAG_IMAGEWIDTH, width},
          {TIFFTAG_SAMPLESPERPIXEL, kind.samples},
          {TIFFTAG_BITSPERSAMPLE, kind.bits},
          {TIFFTAG_SAMPLEFORMAT, kind.format},
          {TIFFTAG_PHOTOMETRIC, kind.photometric},
          {TIFFTAG_COMPRESSION,
           kind.photometric == PHOTOMETRIC_YCBCR ? COMPRESSION_JPEG : COMPRESSION_LZW},
          {TIFFTAG_PLANARCONFIG, kind.planar ? PLANARCONFIG_SEPARATE : PLANARCONFIG_CONTIG},
          {kind.tiled ? TIFFTAG_TILELENGTH : TIFFTAG_ROWSPERSTRIP, 16}}) {
      TIFFSetField(tiff, tag, value);
    }
    if (kind.tiled) TIFFSetField(tiff, TIFFTAG_TILEWIDTH, 16);
    if (!kind.extra.empty())
      TIFFSetField(tiff, TIFFTAG_EXTRASAMPLES, static_cast<int>(kind.extra.size()),
                   kind.extra.data());
    kind.more(tiff);
    const int planes = kind.planar ? kind.samples : 1;
    const size_t row = rows.size() / planes / height;
    for (int plane = 0; plane < planes; ++plane) {
      T* start = rows.data() + (row * plane * height);
      for (int y = 0; !kind.tiled && y < height; ++y)
        TIFFWriteScanline(tiff, start + (y * row), y, plane);
      for (int y = 0; kind.tiled && y < height; y += 16) {
        for (int x = 0; x < width; x += 16) {
          const size_t pixel = row / width;
          std::vector<T> tile(256 * pixel);
          for (int i = 0; i < std::min(16, height - y); ++i) {
            std::copy_n(start + ((y + i) * row) + (x * pixel), std::min(16, width - x) * pixel,
                        &tile[16 * pixel * i]);
          }
          TIFFWriteTile(tiff, tile.data(), x, y, 0, plane);
        }
      }
    }
    TIFFClose(tiff);
  }

  Tensor read() const {
    const Array pixels = read_image(path);
    const ImageHeader header = read_image_header(path);
    EXPECT_EQ(pixels.shape(), (Shape{header.height, header.width, header.channels}));
    EXPECT_EQ(header.deep, pixels.dtype() == float32);
    return Tensor(pixels).to(float32);
  }

  /// The samples of a picture of one row.
  template <class T = uint8_t>
  std::vector<float> row_of(const TiffKind& kind, int width, const std::vector<T>& row) const {
    write(kind, 1, width, row);
    return read().to_vector<float>();
  }

  test::Scratch scratch;
  std::string path = scratch / "a.tif";
};

using Floats = std::vector<float>;

TEST_F(Tiff, EveryLayoutGivesTheSamePixels) {
  const Tensor values = randint(0, 65536, {19, 35, 3});
  for (const char* mode : {"w", "wb", "w8", "wb8"}) {
    for (const bool planar : {false, true}) {
      for (const bool tiled : {false, true}) {
        const Tensor stored = (planar ? values.permute({2, 0, 1}) : values).reshape({-1});
        const auto wide = stored.to_vector<int64_t>();
        TiffKind kind = {.planar = planar, .tiled = tiled, .mode = mode};
        write(kind, 19, 35, (stored.to(float32) / 256).to(uint8).to_vector<uint8_t>());
        EXPECT_VALUES(read(), (values.to(float32) / 256).to(uint8).to(float32));
        kind.bits = 16;
        write(kind, 19, 35, std::vector<uint16_t>(wide.begin(), wide.end()));
        EXPECT_VALUES(read(), values.to(float32) / 65535, 1e-7);
        kind.bits = 32;
        kind.format = SAMPLEFORMAT_IEEEFP;
        write(kind, 19, 35, (stored.to(float32) / 65536).to_vector<float>());
        EXPECT_VALUES(read(), values.to(float32) / 65536);
      }
    }
  }
}

TEST_F(Tiff, EachKindOfSampleBecomesGreyOrRgb) {
  EXPECT_EQ(row_of({PHOTOMETRIC_MINISWHITE, 1}, 2, {0, 55}), (Floats{255, 200}));
  EXPECT_EQ(row_of({PHOTOMETRIC_MINISWHITE, 1, 1}, 3, {0b10100000}), (Floats{0, 255, 0}));
  EXPECT_EQ(row_of({PHOTOMETRIC_MINISBLACK, 1, 4}, 3, {0x1F, 0x20}), (Floats{17, 255, 34}));
  EXPECT_EQ(row_of({PHOTOMETRIC_MINISBLACK, 1, 12}, 2, {0xFF, 0xF3, 0x33}), (Floats{1, 0.2F}));
  EXPECT_EQ(row_of({PHOTOMETRIC_SEPARATED, 4}, 1, {0, 255, 155, 127}), (Floats{128, 0, 50}));
  for (const int scale : {257, 256, 1}) {
    const auto palette = [&](TIFF* tiff) {
      std::vector<uint16_t> map = {10, 255, 20, 0, 30, 200};
      for (uint16_t& entry : map) entry *= scale;
      TIFFSetField(tiff, TIFFTAG_COLORMAP, map.data(), &map[2], &map[4]);
    };
    EXPECT_EQ(row_of({.photometric = PHOTOMETRIC_PALETTE, .samples = 1, .bits = 1, .more = palette},
                     2, {0x80}),
              (Floats{255, 0, 200, 10, 20, 30}));
  }
}

TEST_F(Tiff, AlphaComesStraightAndOtherChannelsAreDropped) {
  const auto with = [&](uint16_t extra) {
    return row_of({.samples = 4, .extra = {extra}}, 1, {10, 20, 51, 51});
  };
  EXPECT_EQ(with(EXTRASAMPLE_UNASSALPHA), (Floats{10, 20, 51, 51}));
  EXPECT_EQ(with(EXTRASAMPLE_ASSOCALPHA), (Floats{50, 100, 255, 51}));
  EXPECT_EQ(with(EXTRASAMPLE_UNSPECIFIED), (Floats{10, 20, 51}));
  EXPECT_EQ(row_of({.samples = 4}, 1, {10, 20, 51, 51}), (Floats{10, 20, 51, 51}));
  EXPECT_EQ(
      row_of(
          {.photometric = PHOTOMETRIC_SEPARATED, .samples = 5, .extra = {EXTRASAMPLE_UNASSALPHA}},
          1, {0, 255, 55, 0, 9}),
      (Floats{255, 0, 200, 9}));
}

TEST_F(Tiff, OrientationTurnsPlainAndJpegPicturesAlike) {
  std::vector<uint8_t> top_is_red;
  for (int i = 0; i < 32 * 16; ++i) {
    top_is_red.insert(top_is_red.end(), {static_cast<uint8_t>(i < 256 ? 200 : 40), 40, 40});
  }
  for (const int photometric : {PHOTOMETRIC_RGB, PHOTOMETRIC_YCBCR}) {
    const auto turned = [&](TIFF* tiff) {
      TIFFSetField(tiff, TIFFTAG_ORIENTATION, ORIENTATION_RIGHTTOP);
      if (photometric == PHOTOMETRIC_YCBCR)
        TIFFSetField(tiff, TIFFTAG_JPEGCOLORMODE, JPEGCOLORMODE_RGB);
    };
    write({.photometric = photometric, .more = turned}, 32, 16, top_is_red);
    const Tensor pixels = read();
    ASSERT_EQ(pixels.shape(), (Shape{16, 32, 3}));
    EXPECT_VALUES(pixels[0][31], tensor({200.0, 40.0, 40.0}), 2);
    EXPECT_VALUES(pixels[0][0], tensor({40.0, 40.0, 40.0}), 2);
  }
}

TEST_F(Tiff, WhatIsAmbiguousDamagedOrHugeIsAQuietError) {
  testing::internal::CaptureStderr();
  EXPECT_ERROR(row_of({PHOTOMETRIC_MINISBLACK, 1, 32, SAMPLEFORMAT_IEEEFP}, 1, Floats{200}),
               "a.tif", "200", "from 0");
  EXPECT_ERROR(row_of({PHOTOMETRIC_MINISBLACK, 1, 8, SAMPLEFORMAT_INT}, 1, {1}), "a.tif", "signed");
  EXPECT_ERROR(row_of({.photometric = PHOTOMETRIC_MINISBLACK, .extra = {0, 0}}, 1, {1, 2, 3}),
               "3 channels");
  write({}, 19, 35, std::vector<uint8_t>(1995, 7));
  const std::string whole = read_file(path);
  for (size_t size = 4; size < whole.size(); size += 7) {
    EXPECT_ERROR(read_image(scratch.write("cut.tif", whole.substr(0, size))), "cut.tif");
  }
  std::string damaged = whole;
  damaged.replace(12, 20, 20, '\xff');
  EXPECT_ERROR(read_image(scratch.write("bad.tif", damaged)), "bad.tif", "damaged");
  // The entries of the width and the height: a tag, a type, a count and a value.
  std::string huge = whole;
  for (const char* entry : {"\0\1\3\0\1\0\0\0", "\1\1\3\0\1\0\0\0"}) {
    huge.replace(huge.find(std::string(entry, 8)) + 8, 2, "\xff\xff");
  }
  EXPECT_ERROR(read_image(scratch.write("huge.tif", huge)), "huge.tif", "65535x65535");
  EXPECT_EQ(testing::internal::GetCapturedStderr(), "");
}

}  // namespace
}  // namespace tapegrad::io
