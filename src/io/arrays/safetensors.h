#pragma once

#include <string>

#include "io/arrays/stored_array.h"

namespace tapegrad::io {

/// Reads and checks the header only; `read_all(path, file.arrays)` reads the rest.
ArrayFile open_safetensors(const std::string& path);

void write_safetensors(const std::string& path, const Arrays& arrays,
                       const Metadata& metadata = {});

}  // namespace tapegrad::io
