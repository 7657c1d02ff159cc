#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "data/image/image_source.h"

namespace tapegrad::train {

/// What the images of a source are converted to.
struct ImageConversion {
  int64_t height = 0;
  int64_t width = 0;
  int64_t channels = 0;
  /// Whether every image is like that already.
  bool changes_nothing = false;
  std::vector<std::string> description = {};
};

ImageConversion choose_conversion(const ImageSource& source, const ImageDatasetOptions& options);

}  // namespace tapegrad::train
