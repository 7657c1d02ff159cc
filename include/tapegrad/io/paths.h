#pragma once

#include <string>
#include <string_view>

namespace tapegrad::io {

/// A name from a file or a folder, made safe for a terminal: control characters and bytes that
/// are not UTF-8 become `\xNN`.
std::string escaped(std::string_view name);

/// The end of a file's name from its last dot on, in lower case, as in ".png".
std::string extension(std::string_view path);

/// Makes a folder and those that lead to it, and returns whether it was missing.
bool make_folders(const std::string& folder);
/// Makes the folders that lead to a file.
void make_parent_folders(const std::string& path);

}  // namespace tapegrad::io
