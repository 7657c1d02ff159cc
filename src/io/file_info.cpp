#include "tapegrad/io/file_info.h"

#include "io/arrays/array_file.h"
#include "io/arrays/idx.h"
#include "io/audio/audio.h"
#include "io/image/image.h"
#include "tapegrad/core/error.h"
#include "tapegrad/io/paths.h"

namespace tapegrad::io {

FileKind kind_by_name(std::string_view path) {
  constexpr std::string_view images =
      ".png .jpg .jpeg .jpe .jfif .webp .bmp .gif .tif .tiff .heic .heif .avif .jxl ";
  constexpr std::string_view clips =
      ".wav .wave .flac .ogg .oga .opus .mp3 .aif .aiff .aifc .au .caf .w64 .rf64 .m4a .aac .wma "
      ".m4b .mp4 .3gp .amr .webm .weba .mka .gsm .wv .ape .ac3 .eac3 .mp2 .spx "
      ".mov .m4v .mkv ";
  const std::string ending = extension(path);
  const auto is_among = [&](std::string_view endings) {
    return !ending.empty() && endings.find(ending + " ") != std::string_view::npos;
  };
  if (is_among(images)) return FileKind::image;
  if (is_among(clips)) return FileKind::clip;
  if (is_array_file(ending)) return FileKind::arrays;
  if (ending == ".json") return FileKind::json;
  const std::string_view name = path.substr(path.rfind('/') + 1);
  const auto has = [&](std::string_view part) { return name.find(part) != std::string_view::npos; };
  return has("-ubyte") || (has("images") && has("idx")) ? FileKind::idx : FileKind::other;
}

FileKind kind_of(const std::string& path) {
  const FileKind named = kind_by_name(path);
  if (named != FileKind::arrays && is_image(path)) return FileKind::image;
  if (named != FileKind::other) return named;
  try {
    audio_format(path);
    return FileKind::clip;
  } catch (const Error&) {
    return FileKind::other;
  }
}

void verify_image(const std::string& path) { read_image(path); }

std::string audio_format(const std::string& path) { return AudioReader(path).format(); }

ArrayListing open_arrays(const std::string& path) {
  const ArrayFile file = kind_by_name(path) == FileKind::idx
                             ? ArrayFile{.arrays = {{unnamed, open_idx(path)}}}
                             : open_array_file(path);
  ArrayListing listing = {.metadata = file.metadata};
  for (const auto& [name, array] : file.arrays) {
    listing.arrays[name] = {array->dtype(), array->shape(),
                            [kept = array] { return kept->read(); }};
  }
  return listing;
}

}  // namespace tapegrad::io
