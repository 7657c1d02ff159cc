#include <algorithm>
#include <atomic>
#include <map>

#include "core/check.h"
#include "data/image/image_source.h"
#include "io/file.h"
#include "io/image/pixels.h"

namespace tapegrad::train {
namespace {

// Up to this size, decoding everything at the start takes seconds, and finds all damage there.
// The choice depends on the data alone, so that a resumed run has the same items.
constexpr int64_t fully_checked_bytes = int64_t{1} << 30;
constexpr int64_t images_checked_for_transparency = 1000;

/// In a folder that is too large to decode, a sample of the images with alpha decides.
bool sample_is_transparent(const DataFiles& files, const std::vector<io::ImageHeader>& headers) {
  std::vector<int64_t> with_alpha;
  for (int64_t i = 0; i < files.size(); ++i) {
    if (io::has_alpha(headers[i].channels)) with_alpha.push_back(i);
  }
  const size_t stride = (with_alpha.size() / images_checked_for_transparency) + 1;
  for (size_t i = 0; i < with_alpha.size(); i += stride) {
    try {
      if (io::has_transparency(io::read_image(files.path(with_alpha[i])))) return true;
    } catch (const Error&) {
      continue;  // It gets its warning when it is first used.
    }
  }
  return false;
}

std::string describe_formats(const std::vector<io::ImageHeader>& headers) {
  std::map<std::string_view, int64_t> counts;
  for (const io::ImageHeader& header : headers) ++counts[header.format];
  std::string line;
  for (const auto& [format, count] : counts) {
    line += text("{}{} {}", line.empty() ? "" : ", ", count, format);
  }
  return line;
}

}  // namespace

ImageSource image_files(const std::string& path, const ImageDatasetOptions& options) {
  const auto files = std::make_shared<DataFiles>(
      path, Media::images, options.labels, options.held_out ? Split::held_out : Split::training);
  const bool decode = files->total_bytes() <= fully_checked_bytes;
  std::atomic<bool> transparent = false;
  ImageSource source{.files = true};
  source.headers = files->survey([&](const std::string& file) {
    const io::ImageHeader header = io::read_image_header(file);
    if (decode && io::has_transparency(io::read_image(file, 1))) transparent = true;
    return header;
  });
  if (!decode && options.channels == 0) transparent = sample_is_transparent(*files, source.headers);

  const bool colour = std::ranges::any_of(source.headers, [](auto& h) { return h.channels >= 3; });
  source.channels = colour ? 3 : 1;
  if (transparent) source.channels = 4;
  source.floats = std::ranges::any_of(source.headers, &io::ImageHeader::deep);
  source.count = files->size();
  source.skipped = files->skipped();
  source.labels.classes = files->classes();
  for (int64_t i = 0; options.labels.enabled && i < files->size(); ++i) {
    source.labels.values.push_back((*files)[i].label);
  }
  for (int64_t i = 0; i < files->size(); ++i) {
    source.names.push_back((*files)[i].name);
    if (options.labels.captions) source.captions.push_back((*files)[i].caption);
  }
  source.read = [files](int64_t index, int64_t enough_side) {
    return io::read_image(files->path(index), enough_side);
  };
  source.origin = [files](int64_t index) { return io::escaped(files->path(index)); };
  source.fingerprint = [files] { return files->fingerprint(); };
  source.description = {text("{} image{} in {} ({})", source.count, source.count == 1 ? "" : "s",
                             io::escaped(path), describe_formats(source.headers))};
  for (const std::string& line : files->describe()) source.description.push_back(line);
  return source;
}

}  // namespace tapegrad::train
