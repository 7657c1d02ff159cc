#pragma once

#include <climits>
#include <functional>
#include <string>
#include <string_view>
#include <vector>

#include "tapegrad/data/data_files.h"

namespace tapegrad::train {

/// The files whose own name is `wanted`, in `folder` and up to `max_depth` levels below it, as
/// DataFiles describes them.
std::vector<DataFile> find_files(const std::string& folder,
                                 const std::function<bool(std::string_view)>& wanted,
                                 int max_depth = INT_MAX);

/// Whether a training has written to this folder, which a search then passes over.
bool is_run(const std::string& folder);

/// Whether a name ends as such a file's does. That includes formats that cannot be read, so that
/// they get a warning rather than pass unnoticed.
bool has_media_extension(std::string_view name, Media media);

/// What follows the last slash.
inline std::string_view base_name(std::string_view path) {
  return path.substr(path.rfind('/') + 1);
}

}  // namespace tapegrad::train
