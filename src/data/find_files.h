#pragma once

#include <string>
#include <string_view>

#include "tapegrad/data/data_files.h"
#include "tapegrad/io/paths.h"

namespace tapegrad::train {

/// Whether a training has written to this folder, which a search then passes over.
bool is_run(const std::string& folder);

bool has_media_extension(std::string_view name, Media media);

/// What follows the last slash.
inline std::string_view base_name(std::string_view path) {
  return path.substr(path.rfind('/') + 1);
}

inline std::string without_extension(std::string_view path) {
  return std::string(path.substr(0, path.size() - io::extension(path).size()));
}

}  // namespace tapegrad::train
