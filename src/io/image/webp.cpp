#include <webp/demux.h>

#include <cstring>
#include <memory>

#include "core/check.h"
#include "io/file.h"
#include "io/image/image_decoder.h"

namespace tapegrad::io {
namespace {

std::string webp_chunk(const WebPDemuxer* file, const char* type) {
  WebPChunkIterator found{};
  if (WebPDemuxGetChunk(file, type, 1, &found) == 0) return "";
  std::string contents(found.chunk.bytes, found.chunk.bytes + found.chunk.size);
  WebPDemuxReleaseChunkIterator(&found);
  return contents;
}

/// The decoder of animations takes still images too.
Array first_frame(const std::string& name, const WebPData& data, const ImageHeader& header) {
  // It keeps two canvases of RGBA, beside our copy.
  require_memory(name, header.height * header.width * 12);
  const std::unique_ptr<WebPAnimDecoder, void (*)(WebPAnimDecoder*)> decoder(
      WebPAnimDecoderNew(&data, nullptr), WebPAnimDecoderDelete);
  uint8_t* rgba = nullptr;
  int time = 0;
  require(decoder && WebPAnimDecoderGetNext(decoder.get(), &rgba, &time) != 0,
          "{}: is a damaged WebP", name);
  Array pixels = Array::empty({header.height, header.width, header.channels}, uint8);
  for (int64_t i = 0; i < header.height * header.width; ++i) {
    std::memcpy(pixels.bytes() + (i * header.channels), rgba + (i * 4), header.channels);
  }
  return pixels;
}

}  // namespace

DecodedImage decode_webp(const EncodedImage& image) {
  const WebPData data{.bytes = image.data(), .size = image.bytes.size()};
  const std::unique_ptr<WebPDemuxer, void (*)(WebPDemuxer*)> file(WebPDemux(&data),
                                                                  WebPDemuxDelete);
  WebPBitstreamFeatures features{};
  require(file && WebPGetFeatures(data.bytes, data.size, &features) == VP8_STATUS_OK,
          "{}: is a damaged or truncated WebP", image.name);
  DecodedImage result{.header = {.format = "WebP",
                                 .height = WebPDemuxGetI(file.get(), WEBP_FF_CANVAS_HEIGHT),
                                 .width = WebPDemuxGetI(file.get(), WEBP_FF_CANVAS_WIDTH),
                                 .channels = features.has_alpha != 0 ? 4 : 3},
                      .exif = webp_chunk(file.get(), "EXIF"),
                      .xmp = webp_chunk(file.get(), "XMP "),
                      .profile = webp_chunk(file.get(), "ICCP")};
  image.check_size(result.header);
  if (!image.header_only) result.pixels = first_frame(image.name, data, result.header);
  return result;
}

}  // namespace tapegrad::io
