#pragma once

#include <memory>
#include <string>

#include "io/arrays/raw_array.h"

namespace tapegrad::io {

/// NumPy's format, in either byte order and either axis order.
std::shared_ptr<const StoredArray> open_npy(const std::string& path);

/// Enters an npy among the file's arrays, or among its texts.
void add_npy(ArrayFile& file, const std::string& key, const ByteSource& source);

/// A zip archive of npy files, stored or compressed.
ArrayFile open_npz(const std::string& path);

/// NumPy has no bfloat16, so that is an error.
void write_npy(const std::string& path, const Array& array);

}  // namespace tapegrad::io
