#include "io/arrays/array_file.h"

#include <optional>

#include "core/check.h"
#include "io/arrays/hdf5.h"
#include "io/arrays/npy.h"
#include "io/arrays/safetensors.h"
#include "io/file.h"

namespace tapegrad::io {
namespace {

enum class Format : uint8_t { hdf5, safetensors, npy, npz };

std::optional<Format> format_of(const std::string& path) {
  const std::string ending = extension(path);
  if (ending == ".h5" || ending == ".hdf5" || ending == ".hdf") return Format::hdf5;
  if (ending == ".safetensors") return Format::safetensors;
  if (ending == ".npy") return Format::npy;
  if (ending == ".npz") return Format::npz;
  return std::nullopt;
}

Format required_format(const std::string& path) {
  const std::optional<Format> format = format_of(path);
  if (!format)
    fail("{}: the name must end in .h5, .hdf5, .safetensors or .npy (or .npz, for reading)",
         escaped(path));
  return *format;
}

}  // namespace

bool is_array_file(const std::string& path) { return format_of(path).has_value(); }

ArrayFile open_array_file(const std::string& path) {
  const Format format = required_format(path);
  if (format == Format::safetensors) return open_safetensors(path);
  if (format == Format::npy) return {.arrays = {{unnamed, open_npy(path)}}};
  return format == Format::npz ? open_npz(path) : Hdf5Reader(path).contents();
}

void write_array_file(const std::string& path, const Arrays& arrays, const Metadata& metadata) {
  const Format format = required_format(path);
  require(format != Format::npz, "{}: npz is only read; save as .h5, .safetensors or .npy",
          escaped(path));
  if (format == Format::safetensors) {
    write_safetensors(path, arrays, metadata);
  } else if (format == Format::npy) {
    require(arrays.size() == 1, "{}: npy holds one tensor, but got {}", escaped(path),
            arrays.size());
    require(metadata.empty(), "{}: npy has no place for metadata", escaped(path));
    write_npy(path, arrays.begin()->second);
  } else {
    Hdf5Writer file(path);
    file.write_all("/", arrays);
    for (const auto& [key, value] : metadata) file.set_text_attribute("/", key, value);
    file.commit();
  }
}

}  // namespace tapegrad::io
