#pragma once

#include <string>

#include "tapegrad/io/paths.h"

namespace tapegrad::io {

bool exists(const std::string& path);
bool is_folder(const std::string& path);
/// Whether both paths exist and lead to one file.
bool is_same_file(const std::string& a, const std::string& b);
/// Whether both are folders, and the first lies somewhere below the second.
bool is_subfolder(const std::string& inner, const std::string& outer);

}  // namespace tapegrad::io
