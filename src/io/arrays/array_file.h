#pragma once

#include <string>

#include "io/arrays/stored_array.h"

namespace tapegrad::io {

/// The name of an array in a file that has no names.
inline constexpr const char* unnamed = "tensor";

/// Whether the extension is that of HDF5, safetensors, npy or npz.
bool is_array_file(const std::string& path);

/// These take the format from the extension.
ArrayFile open_array_file(const std::string& path);
void write_array_file(const std::string& path, const Arrays& arrays, const Metadata& metadata);

}  // namespace tapegrad::io
