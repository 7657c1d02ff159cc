#pragma once

#include <memory>
#include <string>

#include "io/arrays/stored_array.h"

namespace tapegrad::io {

/// The format of MNIST. A gzipped file cannot be read in pieces, so it is held in memory.
std::shared_ptr<const StoredArray> open_idx(const std::string& path);

}  // namespace tapegrad::io
